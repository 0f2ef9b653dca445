tael_tests(net tael_net)
