tael_layer(page USES tael_base PRIVATE tael_table)
