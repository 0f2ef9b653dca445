find_library(UTF8PROC utf8proc REQUIRED)
tael_layer(ops USES tael_ir tael_text PRIVATE ${CMAKE_DL_LIBS} ${UTF8PROC})
