tael_layer(jobs USES tael_engine tael_explain tael_features tael_stats tael_table)
