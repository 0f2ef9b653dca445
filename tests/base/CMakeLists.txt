tael_tests(base tael_base)
