# It builds as a part of Tael, or on its own against an installed one.
cmake_minimum_required(VERSION 3.25)
project(trading LANGUAGES C CXX)
if(NOT TARGET tael::tael)
  find_package(tael 0.1 REQUIRED)
endif()

add_executable(trading_window window.cc)
add_executable(trading_carried carried.c)
target_link_libraries(trading_window PRIVATE tael::tael)
target_link_libraries(trading_carried PRIVATE tael::tael)
