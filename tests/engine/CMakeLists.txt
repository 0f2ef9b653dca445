tael_tests(engine tael_reference tael_cpu)
