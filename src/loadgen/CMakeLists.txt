tael_layer(loadgen USES tael_net tael_table PRIVATE tael_serving)
