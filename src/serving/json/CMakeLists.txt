find_package(simdjson REQUIRED)
tael_layer(serving_json USES tael_base PRIVATE tael_table simdjson::simdjson)
