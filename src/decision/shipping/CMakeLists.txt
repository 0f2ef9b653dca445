tael_layer(shipping USES tael_log tael_connectors tael_table)
