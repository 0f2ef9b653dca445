cmake_minimum_required(VERSION 3.25)
project(tael VERSION 0.2.0 LANGUAGES C CXX)

option(TAEL_TESTS "Build the tests" ON)
option(TAEL_CUDA "Build the CUDA backend where a toolkit is found" ON)
set(TAEL_SANITIZE "" CACHE STRING "Sanitizers to build with, as -fsanitize takes them")

include(cmake/Settings.cmake)
include(cmake/Layers.cmake)

add_subdirectory(src)
add_subdirectory(python)
include(cmake/Install.cmake)
if(TAEL_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(examples/trading)
endif()
