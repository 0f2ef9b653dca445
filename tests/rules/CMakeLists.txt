tael_tests(rules tael_rules tael_reasons tael_features)
