tael_layer(features USES tael_rules tael_serving_json tael_table)
