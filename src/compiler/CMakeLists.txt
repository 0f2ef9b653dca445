tael_layer(compiler USES tael_ops)
