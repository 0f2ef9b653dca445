find_package(simdjson REQUIRED)
tael_layer(import_document USES tael_base PRIVATE simdjson::simdjson)
