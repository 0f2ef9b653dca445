# build/stand_in_gpu/libcuda.so.1, which a test puts on the library path of the program.
if(TARGET tael_cuda_runtime)
  add_library(stand_in_gpu SHARED driver.cc)
  target_include_directories(stand_in_gpu PRIVATE ${PROJECT_SOURCE_DIR}/src)
  target_include_directories(stand_in_gpu SYSTEM PRIVATE ${TAEL_CUDA_HEADERS})
  set_target_properties(stand_in_gpu PROPERTIES OUTPUT_NAME cuda SOVERSION 1 CXX_VISIBILITY_PRESET default
                        LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/stand_in_gpu)
endif()
