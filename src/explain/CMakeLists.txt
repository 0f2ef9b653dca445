tael_add_folders()
tael_layer(explain USES tael_engine PRIVATE tael_table tael_tree_shap)
