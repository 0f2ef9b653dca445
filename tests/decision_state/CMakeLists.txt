tael_tests(decision_state tael_desk tael_api SQLite::SQLite3)
