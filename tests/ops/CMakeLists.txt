tael_tests(ops tael_ops)
