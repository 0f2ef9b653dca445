tael_layer(console USES tael_decision_engine PRIVATE tael_report)
find_path(DTL_INCLUDE dtl/dtl.hpp REQUIRED)
target_include_directories(tael_console SYSTEM PRIVATE ${DTL_INCLUDE})

# The program carries the files of assets/ and the system's Chart.js, so that the console needs
# nothing from outside.
find_file(CHART_JS chart.min.js PATHS /usr/share/javascript/chart.js REQUIRED)
file(GLOB assets CONFIGURE_DEPENDS assets/*)
list(APPEND assets ${CHART_JS})
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(entries "")
foreach(asset IN LISTS assets)
  cmake_path(GET asset FILENAME name)
  file(READ ${asset} text)
  string(APPEND entries "{\"${name}\", R\"asset(${text})asset\"},\n")
endforeach()
file(CONFIGURE OUTPUT console_assets.inc CONTENT "@entries@" @ONLY)
target_include_directories(tael_console PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
# policy.cc is alone so that this folder's .clang-tidy applies to it.
set_source_files_properties(assets.cc policy.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
