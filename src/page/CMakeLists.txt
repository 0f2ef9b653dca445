tael_layer(page USES tael_base)
