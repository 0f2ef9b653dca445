find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tael ${sources})
target_link_libraries(tael PRIVATE tael_api tael_loader tael_loadgen tael_server tael_stats tael_table CLI11::CLI11)

# These run once, and optimising CLI11 would triple the time that it takes to compile.
set_source_files_properties(command_line.cc load.cc serve_options.cc PROPERTIES COMPILE_OPTIONS -O0)
