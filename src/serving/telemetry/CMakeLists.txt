find_package(spdlog REQUIRED)
tael_layer(telemetry USES tael_scheduler PRIVATE tael_serving_json spdlog::spdlog ${CMAKE_DL_LIBS})
tael_compile_quickly(log.cc)
