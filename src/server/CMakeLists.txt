include(${PROJECT_SOURCE_DIR}/cmake/Protobuf.cmake)
tael_add_folders()
tael_layer(server USES tael_protocol PRIVATE tael_http tael_grpc)
tael_compile_quickly(server.cc)
