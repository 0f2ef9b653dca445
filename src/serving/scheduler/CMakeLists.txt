tael_layer(scheduler USES tael_base)
