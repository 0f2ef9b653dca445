tael_layer(cuda_runtime USES tael_cuda_codegen PRIVATE tael_cpu ${CMAKE_DL_LIBS})
target_include_directories(tael_cuda_runtime SYSTEM PRIVATE ${TAEL_CUDA_HEADERS})

file(GLOB kernels CONFIGURE_DEPENDS ../kernels/*.cuh ../kernels/*.h)
list(APPEND kernels ${PROJECT_SOURCE_DIR}/src/ops/scalar_math.h ${PROJECT_SOURCE_DIR}/src/ops/row_grid.h)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/kernel_files.cc)
set(script ${CMAKE_CURRENT_SOURCE_DIR}/embed_kernels.cmake)
add_custom_command(
  OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${kernels}" -DOUTPUT=${embedded} -P ${script}
  DEPENDS ${kernels} ${script}
  VERBATIM)
target_sources(tael_cuda_runtime PRIVATE ${embedded})
