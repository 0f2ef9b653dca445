tael_layer(ops USES tael_ir PRIVATE ${CMAKE_DL_LIBS})
