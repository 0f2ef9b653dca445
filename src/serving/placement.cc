#include "serving/placement.h"

#include <algorithm>

#include "base/error.h"

namespace tael::serving {
namespace {

// While one's batch computes, the other's is gathered and copied in, on a stream of its own.
constexpr int kWorkersForEachGpuInstance = 2;
constexpr int kMostGpus = 64;

bool is_gpu(const Device& device) { return device.kind == Device::Kind::Cuda; }

}  // namespace

std::vector<const Engine*> distinct_engines(const std::vector<WorkerPlan>& workers) {
  std::vector<const Engine*> engines;
  for (const WorkerPlan& worker : workers) {
    for (const auto& engine : worker.engines) {
      if (std::ranges::count(engines, engine.get()) == 0) engines.push_back(engine.get());
    }
  }
  return engines;
}

Placement::Placement(BackendFactory backends, std::optional<Device> device, int threads,
                     const Tenancy& tenancy)
    : factory_(std::move(backends)), device_(device), threads_(threads), tenancy_(tenancy) {
  if (device_) backend(*device_);  // A missing device is reported once, not for each model.
}

const Backend& Placement::backend(const Device& device) {
  std::shared_ptr<const Backend>& backend = backends_[to_string(device)];
  if (backend == nullptr) backend = factory_(device);
  return *backend;
}

std::vector<Device> Placement::all_gpus() {
  std::vector<Device> gpus;
  for (int ordinal = 0; ordinal < kMostGpus; ++ordinal) {
    const Device gpu{Device::Kind::Cuda, ordinal};
    try {
      backend(gpu);
    } catch (const Error& error) {
      if (ordinal > 0) break;
      fail(error.code(), "instance_group asks for a GPU, but {}. --device cpu serves it on the CPU",
           error.what());
    }
    gpus.push_back(gpu);
  }
  return gpus;
}

std::vector<Device> Placement::devices_for(const InstanceGroup& group) {
  if (group.kind == InstanceGroup::Kind::Cpu || device_ == Device{}) return {Device{}};
  if (group.kind == InstanceGroup::Kind::Auto && group.gpus.empty())
    return {device_.value_or(Device{})};
  if (group.gpus.empty()) return device_ && is_gpu(*device_) ? std::vector{*device_} : all_gpus();
  if (group.kind == InstanceGroup::Kind::Auto && !is_gpu(backend({Device::Kind::Auto}).device()))
    return {Device{}};
  std::vector<Device> gpus;
  gpus.reserve(group.gpus.size());
  for (const int ordinal : group.gpus) gpus.push_back({Device::Kind::Cuda, ordinal});
  return gpus;
}

const Backend& Placement::first_backend(const std::vector<InstanceGroup>& groups) {
  const Device device = devices_for(groups.empty() ? InstanceGroup() : groups.front()).front();
  return backend(device.kind == Device::Kind::Auto ? Device{} : device);
}

Placement::Engines Placement::compile(const Graph& graph, const EngineOptions& options,
                                      const Device& device) {
  const auto engine_on = [&](const Device& where) {
    return std::make_shared<const Engine>(graph, backend(where), options);
  };
  if (device.kind != Device::Kind::Auto || !is_gpu(backend(device).device()))
    return {engine_on(device)};
  Engines engines;
  try {
    engines.push_back(engine_on(device));
  } catch (const Error& error) {
    if (error.code() != ErrorCode::Unsupported) throw;
  }
  if (engines.empty() || is_portable(graph)) engines.insert(engines.begin(), engine_on(Device{}));
  return engines;
}

std::vector<WorkerPlan> Placement::place(const Graph& graph, const EngineOptions& options,
                                         const std::vector<InstanceGroup>& groups) {
  std::map<std::string, Engines> compiled;
  std::vector<WorkerPlan> workers;
  for (const InstanceGroup& group : groups.empty() ? std::vector<InstanceGroup>(1) : groups) {
    for (const Device& device : devices_for(group)) {
      Engines& engines = compiled[to_string(device)];
      if (engines.empty()) engines = compile(graph, options, device);
      const bool has_gpu = is_gpu(engines.back()->device());
      const bool has_cpu = !is_gpu(engines.front()->device());
      int count = group.count * (has_gpu ? kWorkersForEachGpuInstance : 1);
      if (groups.empty() && has_cpu) count = std::max(count, threads_);
      workers.insert(workers.end(), count, {engines});
    }
  }
  // A worker can have the choice of devices only if all have the same choice.
  if (compiled.size() > 1) {
    for (WorkerPlan& worker : workers) worker.engines = {worker.engines.back()};
  }
  for (WorkerPlan& worker : workers) {
    if (!is_gpu(worker.engines.front()->device()))
      worker.threads = std::max<int>(threads_ / workers.size(), 1);
  }
  for (int tier = 0; tier < tenancy_.tiers.size(); ++tier) {
    const WorkerPlan reserved{workers.front().engines, 1, tier};
    workers.insert(workers.end(), tenancy_.tiers[tier].reserved_workers, reserved);
  }
  return workers;
}

}  // namespace tael::serving
