tael_layer(decision_constraints USES tael_base)
