find_package(Boost 1.81 REQUIRED)
find_package(OpenSSL REQUIRED GLOBAL)
find_package(ZLIB REQUIRED)
tael_layer(net USES tael_base PRIVATE Boost::headers OpenSSL::SSL ZLIB::ZLIB)
