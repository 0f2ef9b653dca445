#include "serving/repository/repository.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/strings.h"
#include "telemetry/log.h"

namespace tael::serving {

Repository::Repository(RepositoryOptions options, BackendFactory backends, const Tenancy& tenancy)
    : options_(std::move(options)), builder_(options_.build, std::move(backends), tenancy) {
  try {
    load_at_start();
  } catch (...) {
    for (const std::string& name : catalog_.names()) catalog_.forget(name);
    throw;
  }
  if (options_.mode == ControlMode::Poll)
    thread_.repeat(options_.poll_interval, [this] { poll(); });
}

Repository::~Repository() {
  thread_.post([this] {
    thread_.repeat(std::chrono::hours(1), [] {});
    for (const std::string& name : catalog_.names()) catalog_.forget(name);
  });
}

void Repository::load_at_start() {
  const Sources sources = find_models(options_.paths);
  std::vector<std::string> names = options_.startup_models;
  if (options_.mode != ControlMode::Explicit || std::ranges::count(names, "*") > 0) {
    names.clear();
    for (const auto& [name, source] : sources) names.push_back(name);
  }
  for (const std::string& name : names) {
    if (!catalog_.versions_of(name).empty()) continue;  // An ensemble has asked for it.
    try {
      load_now(sources, name, "");
    } catch (const Error& error) {
      if (options_.exit_on_error && error.code() != ErrorCode::Unsupported) throw;
    }
  }
  if (options_.mode == ControlMode::None && catalog_.names().empty() && !options_.may_be_empty) {
    fail(ErrorCode::NotFound,
         "{} holds no model: expected model files, or a folder for each model with a config.pbtxt "
         "or numbered versions, or a decision folder with a decision.yaml",
         join(options_.paths));
  }
}

void Repository::poll() {
  const Status listed = attempt([&] {
    const Sources sources = find_models(options_.paths);
    for (const std::string& name : catalog_.names()) {
      if (sources.contains(name)) continue;
      unload_now(name, false);
      catalog_.forget(name);
    }
    std::erase_if(tried_, [&](const auto& tried) { return !sources.contains(tried.first); });
    // A failure is logged, and the model is tried again when its files change.
    bool has_loaded = false;
    for (const auto& [name, source] : sources) {
      attempt([&] {
        if (!has_changed(source)) return;
        load_now(sources, source.name, "");
        has_loaded = true;
      });
    }
    if (!has_loaded) return;
    for (const std::string& name : std::exchange(failed_ensembles_, {}))
      attempt([&] { load_now(sources, name, ""); });
  });
  if (!listed.ok()) log(LogLevel::Error, "cannot poll the repository", {{"error", listed.message}});
}

bool Repository::has_changed(const ModelSource& source) const {
  const auto tried = tried_.find(source.name);
  return tried == tried_.end() || tried->second != source.fingerprint();
}

void Repository::load_now(const Sources& sources, const std::string& name,
                          const std::string& config_json, std::vector<std::string> callers) {
  const auto source = sources.find(name);
  if (source == sources.end())
    fail(ErrorCode::InvalidArgument, "failed to load '{}': the repository has no such model", name);
  callers.push_back(name);
  catalog_.note_loading(name);
  try {
    tried_[name] = source->second.fingerprint();
    const Catalog::Versions versions =
        build_versions(sources, source->second, config_json, callers);
    catalog_.publish(name, versions);
    failed_ensembles_.erase(name);
    for (const auto& [version, model] : versions) {
      std::vector<std::string> devices;
      for (const Model::Memory& memory : model->memory())
        devices.push_back(to_string(memory.device));
      log(LogLevel::Info, "loaded",
          {{"model", name},
           {"version", model->version_text()},
           {"device", devices.empty() ? "none" : join(devices, ",")},
           {"seconds", fmt::format("{:.3f}", to_seconds(model->load_time()))}});
    }
  } catch (const std::exception& exception) {
    const Status failure = status_of(exception);
    if (failure.code == Status::Unsupported && source->second.may_be_data &&
        catalog_.versions_of(name).empty()) {
      catalog_.forget(name);
      log(LogLevel::Warning, "skipping a file", {{"reason", failure.message}});
      throw;
    }
    catalog_.note_failure(name, failure.message);
    log(LogLevel::Error, "failed to load", {{"model", name}, {"error", failure.message}});
    fail(ErrorCode::InvalidModel, "failed to load '{}': {}", name, failure.message);
  }
}

Catalog::Versions Repository::build_versions(const Sources& sources, const ModelSource& source,
                                             const std::string& config_json,
                                             const std::vector<std::string>& callers) {
  const ModelConfig config = builder_.read_config(source, config_json);
  std::vector<int64_t> available = source.versions();
  if (config.kind() == ModelConfig::Kind::Ensemble) {
    failed_ensembles_.insert(source.name);   // Until it is published.
    if (available.empty()) available = {1};  // Git does not keep its empty version folder.
    for (const EnsembleStep& step : config.plan(source.path).steps)
      require_member(sources, step.model, callers);
  }
  const std::vector<int64_t> chosen = config.choose_versions(available);
  check_model(!chosen.empty(),
              "{} has no version that its version_policy serves: the model file belongs in a "
              "numbered folder, such as {}",
              source.path, source.folder_of(1));

  const ModelFinder find = [this](std::string_view name, std::optional<int64_t> version) {
    return catalog_.find(name, version);
  };
  // The last holder may be one of the model's own workers, which cannot wait for itself to end.
  const auto free_later = [this](Model* model) { thread_.post([model] { delete model; }); };
  const Catalog::Versions current = catalog_.versions_of(source.name);
  Catalog::Versions built;
  for (const int64_t version : chosen) {
    Model::Identity identity{config, version};
    if (current.contains(version)) identity.stats = current.at(version)->stats();
    built[version] = {builder_.build(source, std::move(identity), find).release(), free_later};
  }
  return built;
}

void Repository::require_member(const Sources& sources, const std::string& name,
                                const std::vector<std::string>& callers) {
  check_model(std::ranges::count(callers, name) == 0, "the ensemble would call itself: {}, {}",
              join(callers), name);
  const Catalog::Versions versions = catalog_.versions_of(name);
  const auto source = sources.find(name);
  if (versions.empty() || (source != sources.end() && has_changed(source->second)))
    return load_now(sources, name, "", callers);
  std::vector<std::string> chain = callers;
  chain.push_back(name);
  for (const auto& [version, model] : versions) {
    for (const std::string& member : model->members()) require_member(sources, member, chain);
  }
}

void Repository::unload_now(const std::string& name, bool with_members) {
  const Catalog::Versions versions = catalog_.versions_of(name);
  if (std::ranges::count(catalog_.names(), name) > 0) catalog_.publish(name, {});
  if (versions.empty()) return;
  log(LogLevel::Info, "unloaded", {{"model", name}});
  if (!with_members) return;
  for (const std::string& member : versions.rbegin()->second->members()) {
    const auto needs_it = [&](const std::shared_ptr<Model>& other) {
      return std::ranges::count(other->members(), member) > 0;
    };
    if (std::ranges::none_of(catalog_.models(), needs_it)) unload_now(member, true);
  }
}

void Repository::on_request(std::function<void()> work, Done done) {
  if (options_.mode != ControlMode::Explicit) {
    return done({Status::Unavailable,
                 "explicit model load / unload is not allowed: start the server with "
                 "--model-control-mode explicit"});
  }
  thread_.post([work = std::move(work), done = std::move(done)] { done(attempt(work)); });
}

void Repository::load(std::string name, std::string config_json, Done done) {
  on_request([this, name = std::move(name),
              json = std::move(config_json)] { load_now(find_models(options_.paths), name, json); },
             std::move(done));
}

void Repository::unload(std::string name, bool with_members, Done done) {
  on_request([this, name = std::move(name), with_members] { unload_now(name, with_members); },
             std::move(done));
}

std::vector<Catalog::Listing> Repository::index() const {
  std::vector<std::string> on_disk;
  for (const auto& [name, source] : find_models(options_.paths)) on_disk.push_back(name);
  return catalog_.index(on_disk);
}

}  // namespace tael::serving
