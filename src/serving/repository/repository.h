#pragma once

#include <functional>
#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "serving/repository/catalog.h"
#include "serving/repository/model_builder.h"
#include "serving/repository/task_thread.h"

// A repository is the folders that a server was given, and the models that it has made of them. A
// ModelSource is one model's files. The ModelBuilder turns a source into a Model that is warm and
// ready, and the Catalog maps names and versions to those. A request takes a shared pointer from
// the catalog, so a new version can be swapped in while the old one finishes the requests that hold
// it.

namespace tael::serving {

// Triton's --model-control-mode.
enum class ControlMode {
  None,      // Load everything at the start.
  Explicit,  // Load and unload when told to.
  Poll,      // Follow the files.
};

struct RepositoryOptions {
  std::vector<std::string> paths;
  ControlMode mode = ControlMode::None;
  std::vector<std::string> startup_models;  // In explicit mode; "*" is all.
  Duration poll_interval = std::chrono::seconds(15);
  bool exit_on_error = true;
  bool may_be_empty = false;  // The server has other things to serve.
  BuildOptions build;
};

// Keeps a catalog in step with the files and with what operators ask. Models are built, and freed
// after their last request, on a thread of its own, so that no request waits for either.
class Repository {
 public:
  using Done = std::function<void(Status)>;

  // Returns when the start-up models are ready. No model may be held beyond its life.
  Repository(RepositoryOptions options, BackendFactory backends, const Tenancy& tenancy);
  ~Repository();

  const Catalog& catalog() const { return catalog_; }
  std::vector<Catalog::Listing> index() const;

  // Each calls `done` once, on any thread. A load that fails leaves what was served in service.
  void load(std::string name, std::string config_json, Done done);
  void unload(std::string name, bool with_members, Done done);

 private:
  using Sources = std::map<std::string, ModelSource>;

  void load_at_start();
  void poll();
  bool has_changed(const ModelSource& source) const;
  void on_request(std::function<void()> work, Done done);

  // `callers` are the ensembles on whose behalf it is loaded. Throws Unsupported only for a stray
  // file that is no model.
  void load_now(const Sources& sources, const std::string& name, const std::string& config_json,
                std::vector<std::string> callers = {});
  Catalog::Versions build_versions(const Sources& sources, const ModelSource& source,
                                   const std::string& config_json,
                                   const std::vector<std::string>& callers);
  void require_member(const Sources& sources, const std::string& name,
                      const std::vector<std::string>& callers);
  void unload_now(const std::string& name, bool with_members);

  const RepositoryOptions options_;
  Catalog catalog_;
  // These three are the thread's own, once the constructor has returned.
  ModelBuilder builder_;
  std::map<std::string, uint64_t> tried_;   // The fingerprint of each model's last load.
  std::set<std::string> failed_ensembles_;  // A member may yet come.
  TaskThread thread_;
};

}  // namespace tael::serving
