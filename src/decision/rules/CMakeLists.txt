find_package(Boost 1.81 REQUIRED)
find_library(CCTZ_LIBRARY cctz REQUIRED)
find_library(RE2 re2 REQUIRED)
find_library(UTF8PROC utf8proc REQUIRED)
tael_layer(rules USES tael_base tael_table
           PRIVATE Boost::headers ${CCTZ_LIBRARY} ${RE2} ${UTF8PROC})
