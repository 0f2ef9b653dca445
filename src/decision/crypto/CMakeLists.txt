find_package(OpenSSL REQUIRED)
tael_layer(crypto USES tael_base PRIVATE OpenSSL::Crypto)
