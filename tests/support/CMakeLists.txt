tael_layer(test_support USES tael_compress tael_engine GTest::gtest)
target_include_directories(tael_test_support PUBLIC ${PROJECT_SOURCE_DIR}/tests)
