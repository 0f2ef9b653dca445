tael_tests(stats tael_stats)
