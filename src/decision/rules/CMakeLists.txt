find_package(Boost 1.81 REQUIRED)
find_library(CCTZ_LIBRARY cctz REQUIRED)
tael_layer(rules USES tael_base tael_table PRIVATE Boost::headers ${CCTZ_LIBRARY})
