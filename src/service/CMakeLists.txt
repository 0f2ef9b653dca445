include(${PROJECT_SOURCE_DIR}/cmake/Protobuf.cmake)
find_package(OpenSSL REQUIRED)
find_package(yaml-cpp REQUIRED)
tael_proto(management_proto management.proto tael_model_config_proto)
target_compile_options(tael_management_proto PRIVATE -O1)
tael_layer(service USES tael_decision_engine tael_net tael_repository tael_json
           PRIVATE tael_management_proto tael_table OpenSSL::Crypto yaml-cpp)
tael_compile_quickly(management.cc message_json.cc tenants_file.cc)
