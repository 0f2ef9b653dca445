tael_tests(decision_state tael_decision_engine tael_api SQLite::SQLite3)
