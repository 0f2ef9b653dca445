tael_layer(decision_engine USES tael_folder tael_state)
