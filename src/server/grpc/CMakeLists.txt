find_library(NGHTTP2 nghttp2 REQUIRED)
tael_proto(inference_proto inference.proto)
tael_proto(decisions_proto decisions.proto)
tael_proto(standard_proto standard.proto)
target_compile_options(tael_inference_proto PRIVATE -O1)
target_compile_options(tael_decisions_proto PRIVATE -O1)
target_compile_options(tael_standard_proto PRIVATE -O1)
tael_layer(grpc USES tael_protocol
           PRIVATE tael_decisions_proto tael_inference_proto tael_standard_proto tael_management_proto
                   ${NGHTTP2})
tael_compile_quickly(management_methods.cc standard_methods.cc)

# The program carries the descriptions of its services, and of all that they import, for reflection.
file(GLOB protos *.proto ../protocol/*.proto ${PROJECT_SOURCE_DIR}/src/serving/config/*.proto)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${protos})
set(descriptors ${CMAKE_CURRENT_BINARY_DIR}/descriptors)
execute_process(
  COMMAND ${Protobuf_PROTOC_EXECUTABLE} -I ${PROJECT_SOURCE_DIR}/src --include_imports -o ${descriptors}
          server/grpc/inference_service.proto server/grpc/health_service.proto server/grpc/decisions.proto
  COMMAND_ERROR_IS_FATAL ANY)
file(READ ${descriptors} bytes HEX)
string(REGEX REPLACE ".." "0x\\0," bytes ${bytes})
file(CONFIGURE OUTPUT descriptors.inc CONTENT "@bytes@" @ONLY)
target_include_directories(tael_grpc PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
