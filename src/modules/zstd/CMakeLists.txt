find_library(ZSTD zstd REQUIRED)
tael_module(zstd ${ZSTD})
