find_package(CLI11 REQUIRED)
file(GLOB sources CONFIGURE_DEPENDS *.cc)
add_executable(tael ${sources})
target_link_libraries(tael PRIVATE tael_api tael_compress tael_decision_check tael_decision_engine tael_explain tael_jobs tael_loader tael_loadgen tael_model_jobs tael_report tael_server tael_shipping tael_stats tael_table CLI11::CLI11)
# The sanitizers bring allocators of their own.
if(NOT TAEL_SANITIZE)
  find_library(JEMALLOC jemalloc REQUIRED)
  target_link_libraries(tael PRIVATE -Wl,--push-state,--no-as-needed ${JEMALLOC} -Wl,--pop-state)
endif()
add_dependencies(tael tael_modules)

tael_compile_quickly(command_line.cc load.cc serve_options.cc)
