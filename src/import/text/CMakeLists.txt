tael_layer(import_text USES tael_import_hybrid)
