# Debian has no Arrow, so its libraries and headers are taken from the pyarrow wheel. The two
# libraries are installed beside the module, which needs no Python to run.
execute_process(
  COMMAND ${Python_EXECUTABLE} -c "import importlib.util as u; print(*u.find_spec('pyarrow').submodule_search_locations)"
  OUTPUT_VARIABLE pyarrow OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
if(NOT pyarrow)
  message(WARNING "Building without Parquet and Arrow files, which need requirements/build.txt")
  return()
endif()
file(GLOB libraries CONFIGURE_DEPENDS ${pyarrow}/libarrow.so.* ${pyarrow}/libparquet.so.*)
file(GLOB licenses ${pyarrow}-*.dist-info/licenses/*)

tael_module(arrow ${libraries})
target_include_directories(tael_module_arrow SYSTEM PRIVATE ${pyarrow}/include)
target_compile_options(tael_module_arrow PRIVATE -O1)  # The work is all in the libraries.
install(FILES ${libraries} ${TAEL_AMONG_MODULES})
foreach(license IN LISTS licenses)
  cmake_path(GET license FILENAME name)
  install(FILES ${license} ${TAEL_AMONG_MODULES} RENAME arrow-${name})
endforeach()
