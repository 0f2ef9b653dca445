tael_tests(decision_graph tael_decision_graph GTest::gmock)
