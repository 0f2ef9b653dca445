#pragma once

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/engine.h"
#include "serving/config/plan.h"
#include "serving/scheduler/tenancy.h"

namespace tael::serving {

struct WorkerPlan {
  // With two, the CPU's and a GPU's, each batch goes to whichever is faster for it.
  std::vector<std::shared_ptr<const Engine>> engines;
  int threads = 1;
  int tier = kAnyTier;
};

std::vector<const Engine*> distinct_engines(const std::vector<WorkerPlan>& workers);

// Decides which workers a model gets, and compiles it for their devices. One thread at a time.
class Placement {
 public:
  // `device` is what the operator asked for, if anything. `threads` is each model's CPU threads.
  Placement(BackendFactory backends, std::optional<Device> device, int threads,
            const Tenancy& tenancy);

  std::vector<WorkerPlan> place(const Graph& graph, const EngineOptions& options,
                                const std::vector<InstanceGroup>& groups);

  const Backend& backend(const Device& device);
  // For a model that runs on one device: the first that the groups ask for.
  const Backend& first_backend(const std::vector<InstanceGroup>& groups);

 private:
  using Engines = std::vector<std::shared_ptr<const Engine>>;

  std::vector<Device> devices_for(const InstanceGroup& group);
  std::vector<Device> all_gpus();
  Engines compile(const Graph& graph, const EngineOptions& options, const Device& device);

  BackendFactory factory_;
  std::optional<Device> device_;
  int threads_;
  const Tenancy& tenancy_;
  std::map<std::string, std::shared_ptr<const Backend>> backends_;  // By device.
};

}  // namespace tael::serving
