find_package(spdlog REQUIRED)
tael_layer(telemetry USES tael_base PRIVATE tael_json tael_net spdlog::spdlog ${CMAKE_DL_LIBS})
tael_compile_quickly(log.cc)
