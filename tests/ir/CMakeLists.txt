tael_tests(ir tael_ir)
