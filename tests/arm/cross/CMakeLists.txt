# Builds check_cases for another processor, with only the layers that it needs: see tools/arm.sh.
cmake_minimum_required(VERSION 3.25)
project(tael_cross VERSION 0 LANGUAGES CXX)

cmake_path(SET PROJECT_SOURCE_DIR NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../..)
include(${PROJECT_SOURCE_DIR}/cmake/Settings.cmake)
include(${PROJECT_SOURCE_DIR}/cmake/Layers.cmake)

foreach(folder base text ir ops compiler engine backends/cpu)
  add_subdirectory(${PROJECT_SOURCE_DIR}/src/${folder} ${folder})
endforeach()
# The layers that compute results are compiled as in a release, and the others for a quick build.
foreach(layer base text ir compiler engine)
  target_compile_options(tael_${layer} PRIVATE -O0)
endforeach()

add_executable(check_cases ../check_cases.cc)
target_link_libraries(check_cases PRIVATE tael_cpu)
