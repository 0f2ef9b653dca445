# The build takes two headers from the toolkit and links nothing of it.
if(TAEL_CUDA)
  find_path(TAEL_CUDA_HEADERS nvrtc.h
            HINTS ${CUDAToolkit_ROOT} ENV CUDA_HOME ENV CUDA_PATH PATHS /usr/local/cuda /opt/cuda
            PATH_SUFFIXES include)
endif()
set(version 0)
if(TAEL_CUDA AND TAEL_CUDA_HEADERS AND EXISTS ${TAEL_CUDA_HEADERS}/cuda.h)
  file(STRINGS ${TAEL_CUDA_HEADERS}/cuda.h version REGEX "^#define CUDA_VERSION [0-9]+")
  string(REGEX MATCH "[0-9]+" version "${version}")
endif()

if(version GREATER_EQUAL 12040)
  add_subdirectory(codegen)
  add_subdirectory(runtime)
  add_library(tael_cuda ALIAS tael_cuda_runtime)
else()
  message(STATUS "Building without GPU support, which needs TAEL_CUDA and a CUDA toolkit from 12.4 on")
  tael_layer(cuda USES tael_engine)
endif()
