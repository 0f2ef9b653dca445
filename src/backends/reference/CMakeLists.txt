tael_layer(reference USES tael_engine)
