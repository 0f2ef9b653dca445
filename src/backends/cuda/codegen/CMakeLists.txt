tael_layer(cuda_codegen USES tael_engine)
