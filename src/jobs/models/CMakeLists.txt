tael_layer(model_jobs USES tael_api tael_compress tael_explain tael_jobs tael_json tael_loader tael_stats tael_table)
