find_library(HIREDIS hiredis REQUIRED)
tael_layer(state USES tael_log PRIVATE ${HIREDIS})
