tael_layer(ir USES tael_base)
