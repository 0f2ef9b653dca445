tael_layer(connectors USES tael_base)
