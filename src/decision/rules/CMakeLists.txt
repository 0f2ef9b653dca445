tael_layer(rules USES tael_base PRIVATE tael_table)
