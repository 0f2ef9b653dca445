tael_tests(api tael_api)
target_sources(api_tests PRIVATE ../conformance/allocation_count.cc)
