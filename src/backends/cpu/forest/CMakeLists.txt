tael_layer(cpu_forest USES tael_ops PRIVATE PkgConfig::HWY)
