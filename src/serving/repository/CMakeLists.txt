tael_layer(repository USES tael_serving PRIVATE tael_loader tael_import_onnx)
tael_compile_quickly(model_builder.cc model_source.cc)
