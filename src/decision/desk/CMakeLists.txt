tael_layer(desk USES tael_folder tael_state)
