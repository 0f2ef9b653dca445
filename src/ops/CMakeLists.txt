tael_layer(ops USES tael_ir)
