tael_layer(api USES tael_engine PRIVATE tael_loader tael_cpu tael_reference)
