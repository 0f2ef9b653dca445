tael_layer(reasons USES tael_base)
