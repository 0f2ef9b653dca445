tael_tests(cpu_forest tael_cpu tael_cpu_forest)
