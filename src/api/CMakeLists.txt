tael_layer(api USES tael_engine PRIVATE tael_explain tael_loader tael_cpu tael_cuda tael_onnxruntime tael_reference)
target_compile_features(tael_api PUBLIC cxx_std_20)  # For projects that link it.

# libtael.so: the same, with all that it needs of Tael inside and hidden.
add_library(tael_shared SHARED $<TARGET_OBJECTS:tael_api>)
add_library(tael::tael ALIAS tael_shared)
target_link_libraries(tael_shared PRIVATE tael_api)
target_link_options(tael_shared PRIVATE LINKER:--exclude-libs,ALL LINKER:--as-needed)
target_include_directories(tael_shared INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(tael_shared INTERFACE cxx_std_20)
set_target_properties(tael_shared PROPERTIES
  OUTPUT_NAME tael EXPORT_NAME tael LINKER_LANGUAGE CXX
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR}
  LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
