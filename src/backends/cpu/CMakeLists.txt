find_package(PkgConfig REQUIRED)
pkg_check_modules(HWY REQUIRED IMPORTED_TARGET GLOBAL libhwy)

tael_add_folders()
tael_layer(cpu USES tael_engine PRIVATE tael_cpu_forest PkgConfig::HWY)

# These files rely on the compiler to unroll and vectorise their loops.
file(GLOB vectorised CONFIGURE_DEPENDS simd_*.cc)
set_source_files_properties(dot_product.cc integer_product.cc ${vectorised} PROPERTIES COMPILE_OPTIONS -O3)
