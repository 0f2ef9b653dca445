# The library is opened only when a model asks for it, so it costs other runs nothing. Name another
# installation with -DCMAKE_PREFIX_PATH.
set(cached $ENV{XDG_CACHE_HOME}/tael/onnxruntime $ENV{HOME}/.cache/tael/onnxruntime)
find_path(ONNXRUNTIME_HEADERS onnxruntime_c_api.h PATHS ${cached}
  PATH_SUFFIXES onnxruntime include/onnxruntime include/onnxruntime/core/session)
find_library(ONNXRUNTIME_LIBRARY onnxruntime PATHS ${cached} PATH_SUFFIXES lib)

tael_layer(onnxruntime USES tael_engine PRIVATE ${CMAKE_DL_LIBS})
if(ONNXRUNTIME_HEADERS AND ONNXRUNTIME_LIBRARY)
  set_source_files_properties(absent.cc PROPERTIES HEADER_FILE_ONLY ON)
  set_source_files_properties(program.cc PROPERTIES
    COMPILE_DEFINITIONS TAEL_ONNXRUNTIME_LIBRARY="${ONNXRUNTIME_LIBRARY}"
    COMPILE_OPTIONS "-isystem;${ONNXRUNTIME_HEADERS}")
else()
  set_source_files_properties(program.cc PROPERTIES HEADER_FILE_ONLY ON)
endif()
