find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
tael_layer(service USES tael_decision_engine tael_net tael_repository tael_shipping tael_json
           PRIVATE tael_table OpenSSL::Crypto yaml-cpp)
tael_compile_quickly(tenants_file.cc)
