find_package(simdjson REQUIRED)
tael_layer(json USES tael_base PRIVATE simdjson::simdjson)
