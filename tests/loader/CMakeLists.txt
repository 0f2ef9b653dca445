tael_tests(loader tael_loader tael_cpu)
target_sources(loader_tests PRIVATE ../conformance/allocation_count.cc)
