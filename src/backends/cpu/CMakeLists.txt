find_package(PkgConfig REQUIRED)
pkg_check_modules(HWY REQUIRED IMPORTED_TARGET GLOBAL libhwy)

tael_add_folders()
tael_layer(cpu USES tael_engine PRIVATE tael_cpu_forest PkgConfig::HWY)

# These files rely on the compiler to unroll and vectorise their loops.
set_source_files_properties(integer_product.cc simd_lines.cc simd_product.cc simd_windows.cc strided_reader.cc
                            simd_attention.cc PROPERTIES COMPILE_OPTIONS -O3)

# Highway includes this one several times, so it cannot join a group.
set_source_files_properties(simd_peaks.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
