tael_layer(cpu_forest USES tael_ops PRIVATE PkgConfig::HWY)

# Highway includes these again for each instruction set.
set_source_files_properties(block_sweep.cc rank.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
