tael_layer(http USES tael_protocol PRIVATE tael_console tael_table tael_management_proto)
tael_compile_quickly(decision_openapi.cc management_routes.cc message_json.cc openapi.cc)
