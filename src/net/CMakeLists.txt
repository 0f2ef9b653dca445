find_package(Boost 1.81 REQUIRED GLOBAL COMPONENTS url)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(ZLIB REQUIRED)
tael_layer(net USES tael_base PRIVATE Boost::url OpenSSL::SSL ZLIB::ZLIB)
