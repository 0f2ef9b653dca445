tael_layer(engine USES tael_compiler)
