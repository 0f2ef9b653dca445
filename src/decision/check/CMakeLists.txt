tael_layer(decision_check USES tael_folder)
