find_library(UTF8PROC utf8proc REQUIRED)
tael_layer(text USES tael_base PRIVATE ${UTF8PROC})
