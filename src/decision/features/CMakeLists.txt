find_package(dragonbox REQUIRED)
tael_layer(features USES tael_decision_graph tael_rules tael_json tael_table
           PRIVATE tael_crypto dragonbox::dragonbox)
