find_library(UTF8PROC utf8proc REQUIRED)
tael_layer(table USES tael_ir PRIVATE ${UTF8PROC})
