find_package(FastFloat REQUIRED)
find_package(simdjson REQUIRED)
find_package(ZLIB REQUIRED)
tael_layer(table USES tael_ops PRIVATE tael_json FastFloat::fast_float simdjson::simdjson ZLIB::ZLIB)
