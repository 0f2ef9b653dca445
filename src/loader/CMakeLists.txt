find_package(yaml-cpp REQUIRED)
tael_layer(loader USES tael_engine PRIVATE
  tael_import_catboost
  tael_import_hybrid
  tael_import_lightgbm
  tael_import_onnx
  tael_import_pmml
  tael_import_scorecard
  tael_import_text
  tael_import_treelite
  tael_import_vocabulary
  tael_import_xgboost
  tael_table
  yaml-cpp
)
