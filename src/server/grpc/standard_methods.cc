// The services that gRPC itself defines: health checks, and reflection for tools such as grpcurl.

#include <algorithm>

#include <google/protobuf/descriptor.h>
#include <google/protobuf/descriptor.pb.h>

#include "server/grpc/rpc.h"
#include "server/grpc/standard.pb.h"

namespace tael::server::grpc {
namespace {

namespace protobuf = google::protobuf;

constexpr std::string_view kServiceNames[] = {
    "grpc.health.v1.Health", "inference.GRPCInferenceService", "tael.v1.Decisions"};

// No name stands for the whole server.
wire::Health health_of(const Rpc& rpc) {
  const std::string name = parse_request<wire::HealthRequest>(rpc.request).service();
  wire::Health health;
  if (!name.empty() && std::ranges::count(kServiceNames, name) == 0)
    health.set_status(wire::Health::SERVICE_UNKNOWN);
  else
    health.set_status(rpc.service.is_ready() ? wire::Health::SERVING : wire::Health::NOT_SERVING);
  return health;
}

void check_health(Rpc& rpc) {
  const wire::Health health = health_of(rpc);
  if (health.status() == wire::Health::SERVICE_UNKNOWN)
    fail(ErrorCode::NotFound, "there is no such service: give no name, or {}", kServiceNames[1]);
  rpc.reply = health.SerializeAsString();
}

void watch_health(Rpc& rpc) { rpc.reply = health_of(rpc).SerializeAsString(); }

const protobuf::DescriptorPool& descriptors() {
  static constexpr uint8_t kBytes[] = {
#include "descriptors.inc"
  };
  static const std::unique_ptr<protobuf::DescriptorPool> pool = [] {
    protobuf::FileDescriptorSet files;
    files.ParseFromArray(kBytes, sizeof kBytes);
    auto built = std::make_unique<protobuf::DescriptorPool>();
    for (const protobuf::FileDescriptorProto& file : files.file()) built->BuildFile(file);
    return built;
  }();
  return *pool;
}

void add_with_imports(const protobuf::FileDescriptor& file, wire::ReflectionReply::Files& files) {
  protobuf::FileDescriptorProto description;
  file.CopyTo(&description);
  files.add_descriptors(description.SerializeAsString());
  for (int i = 0; i < file.dependency_count(); ++i) add_with_imports(*file.dependency(i), files);
}

void reflect(Rpc& rpc) {
  using Request = wire::ReflectionRequest;
  const auto request = parse_request<Request>(rpc.request);
  wire::ReflectionReply reply;
  reply.set_valid_host(request.host());
  *reply.mutable_original_request() = request;

  const protobuf::FileDescriptor* file = nullptr;
  switch (request.question_case()) {
    case Request::kFileByFilename:
      file = descriptors().FindFileByName(request.file_by_filename());
      break;
    case Request::kFileContainingSymbol:
      file = descriptors().FindFileContainingSymbol(request.file_containing_symbol());
      break;
    case Request::kAllExtensionNumbersOfType:  // None of our messages has any.
      if (descriptors().FindMessageTypeByName(request.all_extension_numbers_of_type()) != nullptr)
        reply.mutable_extensions()->set_base_type_name(request.all_extension_numbers_of_type());
      break;
    case Request::kListServices:
      for (const std::string_view name : kServiceNames)
        reply.mutable_services()->add_services()->set_name(std::string(name));
      break;
    case Request::QUESTION_NOT_SET: break;
  }
  if (file != nullptr) add_with_imports(*file, *reply.mutable_files());
  if (reply.answer_case() == wire::ReflectionReply::ANSWER_NOT_SET) {
    reply.mutable_error()->set_code(grpc_status(Status::NotFound));
    reply.mutable_error()->set_message("there is no such file, symbol or extension");
  }
  rpc.reply = reply.SerializeAsString();
}

constexpr Method kStandardMethods[] = {
    {"/grpc.health.v1.Health/Check", Right::Open, check_health},
    {"/grpc.health.v1.Health/Watch", Right::Open, watch_health, Method::Watch},
    {"/grpc.reflection.v1.ServerReflection/ServerReflectionInfo", Right::Read, reflect,
     Method::Stream},
    {"/grpc.reflection.v1alpha.ServerReflection/ServerReflectionInfo", Right::Read, reflect,
     Method::Stream},
};

}  // namespace

std::span<const Method> standard_methods() { return kStandardMethods; }

}  // namespace tael::server::grpc
