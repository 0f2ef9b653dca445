tael_layer(http USES tael_service PRIVATE tael_console tael_table)
tael_compile_quickly(management_routes.cc openapi.cc)
