find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
tael_proto(management_proto management.proto tael_model_config_proto)
target_compile_options(tael_management_proto PRIVATE -O1)
tael_layer(protocol USES tael_desk tael_net tael_repository tael_serving_json
           PRIVATE tael_management_proto tael_table OpenSSL::Crypto yaml-cpp)
tael_compile_quickly(management.cc message_json.cc tenants_file.cc)
