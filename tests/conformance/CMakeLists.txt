tael_tests(conformance tael_api tael_cpu tael_reference)
