find_package(yaml-cpp REQUIRED)
tael_layer(folder USES tael_crypto tael_decision_constraints tael_explain tael_features tael_reasons
           PRIVATE tael_loader yaml-cpp)
