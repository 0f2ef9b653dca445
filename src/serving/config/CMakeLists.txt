tael_proto(model_config_proto model_config.proto)
target_compile_options(tael_model_config_proto PRIVATE -O1)
tael_layer(serving_config USES tael_engine tael_scheduler PRIVATE tael_model_config_proto)
target_compile_options(tael_serving_config PRIVATE -O1)  # It runs once for each load.
