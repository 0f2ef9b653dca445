include_guard()
find_package(Protobuf REQUIRED GLOBAL)

# tael_proto(NAME FILE.proto [target...])
#
# Makes the library tael_NAME from a .proto file of the current folder, and the libraries of those
# that it imports. Its header is included by its path below src/, like any other.
function(tael_proto name file)
  file(RELATIVE_PATH path ${PROJECT_SOURCE_DIR}/src ${CMAKE_CURRENT_SOURCE_DIR}/${file})
  set(generated ${PROJECT_BINARY_DIR}/generated)
  string(REGEX REPLACE "proto$" "pb" stem ${generated}/${path})
  file(MAKE_DIRECTORY ${generated})
  add_custom_command(
    OUTPUT ${stem}.cc ${stem}.h
    COMMAND protobuf::protoc -I ${PROJECT_SOURCE_DIR}/src --cpp_out ${generated} ${path}
    DEPENDS ${file})
  add_library(tael_${name} STATIC ${stem}.cc)
  target_include_directories(tael_${name} SYSTEM PUBLIC ${generated})
  target_link_libraries(tael_${name} PUBLIC protobuf::libprotobuf ${ARGN})
  target_compile_options(tael_${name} PRIVATE -w)
  if(TAEL_SANITIZE MATCHES thread)
    # Protobuf's headers would give a map two fields that the installed library does not have.
    target_compile_options(tael_${name} PUBLIC -U__SANITIZE_THREAD__)
  endif()
endfunction()
