find_library(RDKAFKA rdkafka REQUIRED)
tael_module(kafka tael_connectors ${RDKAFKA})
