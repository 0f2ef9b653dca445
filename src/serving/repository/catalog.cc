#include "serving/repository/catalog.h"

#include <algorithm>
#include <set>

#include "base/error.h"

namespace tael::serving {

std::shared_ptr<Model> Catalog::find(std::string_view name, std::optional<int64_t> version) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  if (found == entries_.end())
    fail(ErrorCode::NotFound, "Request for unknown model: '{}' is not found", name);
  const Entry& entry = found->second;
  if (entry.versions.empty()) {
    if (entry.loading) fail(ErrorCode::Unavailable, "the model '{}' is still loading", name);
    if (entry.failure.empty())
      fail(ErrorCode::NotFound, "Request for unknown model: '{}' has no available versions", name);
    fail(ErrorCode::Unavailable,
         "Request for unknown model: '{}' failed to load, and the repository index says why", name);
  }
  if (!version) return entry.versions.rbegin()->second;
  const auto model = entry.versions.find(*version);
  if (model == entry.versions.end()) {
    fail(ErrorCode::NotFound, "Request for unknown model: '{}' version {} is not found", name,
         *version);
  }
  return model->second;
}

Catalog::Versions Catalog::versions_of(std::string_view name) const {
  const std::lock_guard lock(mutex_);
  const auto found = entries_.find(name);
  return found == entries_.end() ? Versions() : found->second.versions;
}

std::vector<std::shared_ptr<Model>> Catalog::models() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::shared_ptr<Model>> models;
  for (const auto& [name, entry] : entries_) {
    for (const auto& [version, model] : entry.versions) models.push_back(model);
  }
  return models;
}

std::vector<std::string> Catalog::names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  names.reserve(entries_.size());
  for (const auto& [name, entry] : entries_) names.push_back(name);
  return names;
}

std::vector<Catalog::Listing> Catalog::index(const std::vector<std::string>& on_disk) const {
  std::vector<Listing> index;
  for (const std::shared_ptr<Model>& model : models()) {
    const Status status = model->readiness();
    index.push_back({model->name(), model->version_text(), status.ok() ? "READY" : "UNAVAILABLE",
                     status.message});
  }
  const std::lock_guard lock(mutex_);
  for (const auto& [name, entry] : entries_) {
    if (entry.loading && entry.versions.empty()) {
      index.push_back({name, "", "LOADING"});
    } else if (!entry.failure.empty()) {
      index.push_back({name, "", "UNAVAILABLE", entry.failure});
    } else {
      for (const int64_t version : entry.retired)
        index.push_back({name, std::to_string(version), "UNAVAILABLE", "unloaded"});
    }
  }
  std::set<std::string> unlisted(on_disk.begin(), on_disk.end());
  for (const Listing& listed : index) unlisted.erase(listed.name);
  for (const std::string& name : unlisted) index.push_back({name});
  std::ranges::stable_sort(index, {}, &Listing::name);
  return index;
}

bool Catalog::all_ready() const {
  if (!std::ranges::all_of(models(), &Status::ok, &Model::readiness)) return false;
  const std::lock_guard lock(mutex_);
  return std::ranges::none_of(entries_, [](const auto& named) {
    return named.second.versions.empty() && !named.second.failure.empty();
  });
}

void Catalog::note_loading(const std::string& name) {
  const std::lock_guard lock(mutex_);
  entries_[name].loading = true;
}

void Catalog::publish(const std::string& name, Versions versions) {
  Entry entry{std::move(versions)};
  {
    const std::lock_guard lock(mutex_);
    Entry& current = entries_[name];
    for (const auto& [version, model] : current.versions) {
      if (!entry.versions.contains(version)) entry.retired.push_back(version);
    }
    if (current.versions.empty() && entry.versions.empty()) entry.retired = current.retired;
    std::swap(entry, current);
  }
  for (const auto& [version, model] : entry.versions) model->hurry();
}

void Catalog::note_failure(const std::string& name, const std::string& reason) {
  const std::lock_guard lock(mutex_);
  Entry& entry = entries_[name];
  entry.loading = false;
  entry.failure = reason;
}

void Catalog::forget(const std::string& name) {
  publish(name, {});
  const std::lock_guard lock(mutex_);
  entries_.erase(name);
}

}  // namespace tael::serving
