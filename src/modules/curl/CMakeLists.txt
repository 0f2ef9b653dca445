find_package(CURL REQUIRED)
tael_module(curl CURL::libcurl)
