tael_tests(explain tael_explain tael_reference)
target_sources(explain_tests PRIVATE ../conformance/allocation_count.cc)
