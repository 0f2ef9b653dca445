tael_layer(sources USES tael_features tael_connectors PRIVATE tael_net)
