find_library(UTF8PROC utf8proc REQUIRED)
tael_layer(report USES tael_decision_engine tael_page tael_stats PRIVATE ${UTF8PROC})
