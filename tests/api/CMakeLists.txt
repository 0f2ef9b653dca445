tael_tests(api tael_api tael_api_decisions)
target_sources(api_tests PRIVATE ../conformance/allocation_count.cc)
