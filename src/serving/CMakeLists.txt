include(${PROJECT_SOURCE_DIR}/cmake/Protobuf.cmake)
tael_add_folders()
tael_layer(serving USES tael_engine tael_explain tael_scheduler tael_serving_config tael_json tael_telemetry
           PRIVATE tael_table)
