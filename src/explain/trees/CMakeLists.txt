tael_layer(tree_shap USES tael_ops)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  target_compile_options(tael_tree_shap PRIVATE -mpopcnt)
endif()
