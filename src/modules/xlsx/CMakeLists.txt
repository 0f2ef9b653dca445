find_package(EXPAT REQUIRED)
find_package(FastFloat REQUIRED)
find_library(ZIP zip REQUIRED)
tael_module(xlsx ${ZIP} EXPAT::EXPAT FastFloat::fast_float)
