find_library(UTF8PROC utf8proc REQUIRED)
find_library(RE2 re2 REQUIRED)
find_library(PCRE2 pcre2-32 REQUIRED)
tael_layer(text USES tael_base PRIVATE ${UTF8PROC} ${PCRE2} ${RE2})
