tael_layer(ops USES tael_ir tael_text PRIVATE ${CMAKE_DL_LIBS})
