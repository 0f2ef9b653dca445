tael_layer(report USES tael_decision_engine tael_page tael_stats)
