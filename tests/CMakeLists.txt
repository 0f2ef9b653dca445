# One test program for each folder here, which mirrors the folder of src/ that it tests.
find_package(GTest REQUIRED)

# Tests spend their time in the libraries, so they are compiled for a quick build.
string(REGEX REPLACE "-O[12]" "-O0" CMAKE_CXX_FLAGS_RELEASE "${CMAKE_CXX_FLAGS_RELEASE}")

# tael_tests(NAME target...) makes build/bin/NAME_tests from the .cc files of the current folder.
function(tael_tests name)
  file(GLOB sources CONFIGURE_DEPENDS *.cc)
  add_executable(${name}_tests ${sources})
  target_link_libraries(${name}_tests PRIVATE ${ARGN} tael_test_support GTest::gtest_main)
  add_test(NAME ${name} COMMAND ${name}_tests WORKING_DIRECTORY ${PROJECT_SOURCE_DIR})
endfunction()

tael_add_folders()
