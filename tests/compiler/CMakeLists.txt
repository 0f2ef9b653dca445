tael_tests(compiler tael_reference)
