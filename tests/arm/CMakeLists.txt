# The two halves of ./run arm. The second is built here too, so that the linters see it.
add_executable(write_cases write_cases.cc)
target_link_libraries(write_cases PRIVATE tael_test_support tael_reference)
add_executable(check_cases check_cases.cc)
target_link_libraries(check_cases PRIVATE tael_cpu)
