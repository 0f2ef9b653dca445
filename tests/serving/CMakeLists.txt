tael_tests(serving tael_repository tael_api)
