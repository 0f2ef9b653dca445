tael_layer(tree_shap USES tael_ops)
# Its sums are gathered from scattered terms, which is slower in vectors.
set_source_files_properties(cover_solver.cc PROPERTIES COMPILE_OPTIONS -fno-tree-slp-vectorize)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(tael_tree_shap PRIVATE -mpopcnt)
endif()
