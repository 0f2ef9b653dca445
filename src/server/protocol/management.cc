#include "server/protocol/management.h"

#include "base/error.h"
#include "base/version.h"
#include "server/protocol/management.pb.h"

namespace tael::server {
namespace {

using serving::Model;

constexpr const char* kExtensions[] = {"binary_tensor_data",
                                       "classification",
                                       "model_configuration",
                                       "model_repository",
                                       "model_repository(unload_dependents)",
                                       "parameters",
                                       "schedule_policy",
                                       "sequence",
                                       "statistics",
                                       "system_shared_memory"};

void describe(const serving::TensorSpec& spec, wire::ModelMetadata::Tensor& tensor) {
  tensor.set_name(spec.name);
  tensor.set_datatype(std::string(serving::datatype_name(spec.dtype)));
  for (const int64_t extent : spec.shape) tensor.add_shape(extent);
}

void set_time(wire::Statistics::Time* time, uint64_t count, Duration total) {
  time->set_count(count);
  time->set_ns(total.count());
}

template <class Stats>
void set_compute_times(Stats& stats, uint64_t count, const ComputeTimes& times) {
  set_time(stats.mutable_compute_input(), count, times.input);
  set_time(stats.mutable_compute_infer(), count, times.infer);
  set_time(stats.mutable_compute_output(), count, times.output);
}

uint64_t epoch_milliseconds(TimePoint time) {
  const auto then = std::chrono::system_clock::now().time_since_epoch() - (Clock::now() - time);
  return std::chrono::duration_cast<std::chrono::milliseconds>(then).count();
}

void add_statistics(const Model& model, wire::Statistics::Model& stats) {
  const ModelCounts counts = model.stats()->snapshot();
  const uint64_t successes = counts.succeeded.count;
  stats.set_name(model.name());
  stats.set_version(model.version_text());
  if (successes > 0) stats.set_last_inference(epoch_milliseconds(counts.last_request));
  stats.set_inference_count(counts.rows);
  stats.set_execution_count(counts.executions());

  wire::Statistics::Requests& requests = *stats.mutable_inference_stats();
  set_time(requests.mutable_success(), successes, counts.succeeded.total);
  set_time(requests.mutable_fail(), counts.failures(), counts.failed_time);
  set_time(requests.mutable_queue(), successes, counts.queue.total);
  set_compute_times(requests, successes, counts.compute_times);
  requests.mutable_cache_hit();  // Clients read these two unchecked.
  requests.mutable_cache_miss();

  for (const auto& [rows, batches] : counts.batches) {
    wire::Statistics::Batches& entry = *stats.add_batch_stats();
    entry.set_batch_size(rows);
    set_compute_times(entry, batches.count, batches.times);
  }
  for (const Model::Memory& memory : model.memory()) {
    wire::Statistics::Memory& entry = *stats.add_memory_usage();
    entry.set_type(memory.device.kind == Device::Kind::Cuda ? "GPU" : "CPU");
    entry.set_id(memory.device.ordinal);
    entry.set_byte_size(memory.bytes);
  }
}

}  // namespace

Message server_metadata() {
  auto metadata = std::make_shared<wire::ServerMetadata>();
  metadata->set_name("tael");
  metadata->set_version(std::string(version()));
  for (const char* extension : kExtensions) metadata->add_extensions(extension);
  return metadata;
}

Message model_metadata(const Service& service, std::string_view name, std::string_view version) {
  const std::shared_ptr<Model> model = service.find_model(name, version);
  auto metadata = std::make_shared<wire::ModelMetadata>();
  metadata->set_name(model->name());
  for (const auto& [number, other] : service.repository.catalog().versions_of(name)) {
    if (version.empty() || number == model->version())
      metadata->add_versions(other->version_text());
  }
  const wire::ModelConfig& config = model->config().message();
  metadata->set_platform(config.platform().empty() ? config.backend() : config.platform());
  for (const auto& input : model->signature().inputs) describe(input, *metadata->add_inputs());
  for (const auto& output : model->signature().outputs) describe(output, *metadata->add_outputs());
  return metadata;
}

Message model_config(const Service& service, std::string_view name, std::string_view version) {
  return std::make_shared<wire::ModelConfig>(service.find_model(name, version)->config().message());
}

Message model_statistics(const Service& service, std::string_view name, std::string_view version) {
  const std::shared_ptr<Model> named = name.empty() ? nullptr : service.find_model(name, version);
  auto statistics = std::make_shared<wire::Statistics>();
  for (const std::shared_ptr<Model>& model : service.repository.catalog().models()) {
    if (named == nullptr ||
        (model->name() == name && (version.empty() || model->version() == named->version())))
      add_statistics(*model, *statistics->add_model_stats());
  }
  return statistics;
}

std::vector<serving::Catalog::Listing> repository_index(const Service& service, bool only_ready) {
  std::vector<serving::Catalog::Listing> index = service.repository.index();
  if (only_ready) std::erase_if(index, [](const auto& line) { return line.state != "READY"; });
  return index;
}

void check_load_parameter(std::string_view name) {
  if (name.starts_with("file:")) {
    fail(
        ErrorCode::Unsupported,
        "files are not taken with a load request: put them in the repository, and load from there");
  }
  if (name != "config")
    fail(ErrorCode::InvalidArgument, "a load request takes the parameter 'config', not '{}'", name);
}

void refuse_extension(std::string_view name) {
  fail(ErrorCode::Unsupported, "Triton's {} extension is not supported", name);
}

}  // namespace tael::server
