tael_layer(console USES tael_decision_engine PRIVATE tael_report)

# The program carries the files of assets/, so that the console needs nothing from outside.
file(GLOB assets CONFIGURE_DEPENDS assets/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${assets})
set(entries "")
foreach(asset IN LISTS assets)
  cmake_path(GET asset FILENAME name)
  file(READ ${asset} text)
  string(APPEND entries "{\"${name}\", R\"asset(${text})asset\"},\n")
endforeach()
file(CONFIGURE OUTPUT console_assets.inc CONTENT "@entries@" @ONLY)
target_include_directories(tael_console PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
