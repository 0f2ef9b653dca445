find_package(Protobuf REQUIRED)
find_library(ONNX_PROTO onnx_proto REQUIRED)
tael_layer(import_onnx USES tael_ops PRIVATE tael_import_document tael_table ${ONNX_PROTO} protobuf::libprotobuf)
set_source_files_properties(parse.cc PROPERTIES COMPILE_DEFINITIONS "ONNX_ML=1;ONNX_NAMESPACE=onnx")

# Messages suggest ONNX Runtime only where backends/onnxruntime found it.
target_compile_definitions(tael_import_onnx PRIVATE
  TAEL_HAS_ONNXRUNTIME=$<AND:$<BOOL:${ONNXRUNTIME_HEADERS}>,$<BOOL:${ONNXRUNTIME_LIBRARY}>>)

# This code runs once for each layer of a model, so it is compiled for size and a quick build.
target_compile_options(tael_import_onnx PRIVATE -Os)
