tael_layer(compress USES tael_engine tael_stats tael_table)
