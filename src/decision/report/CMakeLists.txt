tael_layer(report USES tael_desk tael_page tael_stats)
