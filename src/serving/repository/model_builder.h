#pragma once

#include <memory>
#include <optional>
#include <string>

#include "import/options.h"
#include "serving/ensemble.h"
#include "serving/placement.h"
#include "serving/repository/model_source.h"
#include "serving/worker_pool.h"

namespace tael::serving {

// How the operator wants models run, where their configurations do not say.
struct BuildOptions {
  std::optional<Device> device;
  int threads = 1;
  ImportOptions import;
  std::optional<int64_t> memory_limit;
  int64_t max_queued = BatchPolicy().max_queued;
  std::string config_name;  // Prefer configs/<name>.pbtxt to config.pbtxt.
  bool auto_complete = true;
};

// Makes models from their files. One thread at a time. Every error names the file at fault.
class ModelBuilder {
 public:
  ModelBuilder(BuildOptions options, BackendFactory backends, const Tenancy& tenancy);

  // `json` stands in for the model's own configuration, unless it is empty.
  ModelConfig read_config(const ModelSource& source, const std::string& json) const;

  // The model is warm when it is returned. An ensemble's members must be there to `find`.
  std::unique_ptr<Model> build(const ModelSource& source, Model::Identity identity,
                               const ModelFinder& find);

 private:
  std::string config_path(const ModelSource& source) const;
  Graph read_graph(const std::string& path, const ModelConfig& config) const;
  std::unique_ptr<Model> build_on_engines(const ModelSource& source, Model::Identity identity,
                                          Graph graph, const std::string& path);
  std::unique_ptr<Model> build_stream(const ModelSource& source, Model::Identity identity,
                                      Graph graph, SequencePlan sequences);

  BuildOptions options_;
  const Tenancy& tenancy_;
  Placement placement_;
  std::shared_ptr<WorkerPools> pools_;
};

}  // namespace tael::serving
