tael_layer(loader USES tael_engine PRIVATE
  tael_import_lightgbm
  tael_import_onnx
  tael_import_xgboost
)
