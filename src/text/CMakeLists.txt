find_library(UTF8PROC utf8proc REQUIRED)
find_library(RE2 re2 REQUIRED)
tael_layer(text USES tael_base PRIVATE ${UTF8PROC} ${RE2})
