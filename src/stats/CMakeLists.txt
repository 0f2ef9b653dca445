tael_layer(stats USES tael_base)
