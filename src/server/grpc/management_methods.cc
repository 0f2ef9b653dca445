#include "server/grpc/rpc.h"
#include "server/protocol/management.h"
#include "server/protocol/management.pb.h"

namespace tael::server::grpc {
namespace {

void reply_with_truth(Rpc& rpc, bool value) {
  wire::Truth truth;
  truth.set_value(value);
  rpc.reply = truth.SerializeAsString();
}

void server_live(Rpc& rpc) { reply_with_truth(rpc, rpc.service.is_live()); }
void server_ready(Rpc& rpc) { reply_with_truth(rpc, rpc.service.is_ready()); }

void model_ready(Rpc& rpc) {
  const auto request = parse_request<wire::ModelRequest>(rpc.request);
  reply_with_truth(rpc, rpc.service.is_ready(request.name(), request.version()));
}

void describe_server(Rpc& rpc) { rpc.reply = server_metadata()->SerializeAsString(); }

template <Message (*kAnswer)(const Service&, std::string_view, std::string_view)>
void describe_model(Rpc& rpc) {
  const auto request = parse_request<wire::ModelRequest>(rpc.request);
  rpc.reply = kAnswer(rpc.service, request.name(), request.version())->SerializeAsString();
}

Message wrapped_config(const Service& service, std::string_view name, std::string_view version) {
  auto reply = std::make_shared<wire::ModelConfigReply>();
  reply->mutable_config()->CopyFrom(*model_config(service, name, version));
  return reply;
}

void list_models(Rpc& rpc) {
  wire::Index index;
  const bool only_ready = parse_request<wire::IndexRequest>(rpc.request).ready();
  for (const auto& line : repository_index(rpc.service, only_ready)) {
    wire::Index::Model& model = *index.add_models();
    model.set_name(line.name);
    model.set_version(line.version);
    model.set_state(line.state);
    model.set_reason(line.reason);
  }
  rpc.reply = index.SerializeAsString();
}

serving::Repository::Done wait_for_status(Rpc& rpc) {
  rpc.next_step = [](Rpc& done) { done.outcome = done.status; };
  return [&rpc](Status status) {
    rpc.status = std::move(status);
    rpc.on_done();
  };
}

void load_model(Rpc& rpc) {
  const auto request = parse_request<wire::ControlRequest>(rpc.request);
  std::string config;
  for (const auto& [name, value] : request.parameters()) {
    check_load_parameter(name);
    config = value.string_param();
  }
  rpc.service.repository.load(request.model_name(), config, wait_for_status(rpc));
}

void unload_model(Rpc& rpc) {
  const auto request = parse_request<wire::ControlRequest>(rpc.request);
  const auto dependents = request.parameters().find("unload_dependents");
  const bool with_members =
      dependents != request.parameters().end() && dependents->second.bool_param();
  rpc.service.repository.unload(request.model_name(), with_members, wait_for_status(rpc));
}

void list_regions(Rpc& rpc) {
  wire::Regions regions;
  const auto request = parse_request<wire::Region>(rpc.request);
  for (const Region& region : rpc.service.shared_memory.list(rpc.caller.tenant, request.name())) {
    wire::Region& entry = (*regions.mutable_regions())[region.name];
    entry.set_name(region.name);
    entry.set_key(region.key);
    entry.set_offset(region.offset);
    entry.set_byte_size(region.size);
  }
  rpc.reply = regions.SerializeAsString();
}

void register_region(Rpc& rpc) {
  const auto request = parse_request<wire::Region>(rpc.request);
  rpc.outcome = rpc.service.shared_memory.add(
      rpc.caller.tenant, {request.name(), request.key(), static_cast<int64_t>(request.offset()),
                          static_cast<int64_t>(request.byte_size())});
}

void unregister_region(Rpc& rpc) {
  rpc.service.shared_memory.remove(rpc.caller.tenant,
                                   parse_request<wire::Region>(rpc.request).name());
}

// Clients clear CUDA regions as a precaution, whether or not they use any.
void do_nothing(Rpc& /*rpc*/) {}

void refuse_cuda_memory(Rpc& /*rpc*/) { refuse_extension("cuda_shared_memory"); }
void refuse_logging(Rpc& /*rpc*/) { refuse_extension("logging"); }
void refuse_trace(Rpc& /*rpc*/) { refuse_extension("trace"); }

constexpr Method kMethods[] = {
    {"/inference.GRPCInferenceService/ServerLive", Right::Open, server_live},
    {"/inference.GRPCInferenceService/ServerReady", Right::Open, server_ready},
    {"/inference.GRPCInferenceService/ServerMetadata", Right::Read, describe_server},
    {"/inference.GRPCInferenceService/ModelReady", Right::Read, model_ready},
    {"/inference.GRPCInferenceService/ModelMetadata", Right::Read, describe_model<model_metadata>},
    {"/inference.GRPCInferenceService/ModelConfig", Right::Read, describe_model<wrapped_config>},
    {"/inference.GRPCInferenceService/ModelStatistics", Right::Read,
     describe_model<model_statistics>},
    {"/inference.GRPCInferenceService/RepositoryIndex", Right::Read, list_models},
    {"/inference.GRPCInferenceService/RepositoryModelLoad", Right::Admin, load_model},
    {"/inference.GRPCInferenceService/RepositoryModelUnload", Right::Admin, unload_model},
    {"/inference.GRPCInferenceService/SystemSharedMemoryStatus", Right::Admin, list_regions},
    {"/inference.GRPCInferenceService/SystemSharedMemoryRegister", Right::Admin, register_region},
    {"/inference.GRPCInferenceService/SystemSharedMemoryUnregister", Right::Admin,
     unregister_region},
    {"/inference.GRPCInferenceService/CudaSharedMemoryStatus", Right::Read, do_nothing},
    {"/inference.GRPCInferenceService/CudaSharedMemoryUnregister", Right::Read, do_nothing},
    {"/inference.GRPCInferenceService/CudaSharedMemoryRegister", Right::Read, refuse_cuda_memory},
    {"/inference.GRPCInferenceService/LogSettings", Right::Read, refuse_logging},
    {"/inference.GRPCInferenceService/TraceSetting", Right::Read, refuse_trace},
};

}  // namespace

std::span<const Method> management_methods() { return kMethods; }

}  // namespace tael::server::grpc
