#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>
#include <vector>

#include "serving/model.h"

namespace tael::serving {

// The models that are served now, and what became of the others. Safe to share among threads.
class Catalog {
 public:
  using Versions = std::map<int64_t, std::shared_ptr<Model>>;

  // A line of Triton's repository index. A model that was never loaded has only its name.
  struct Listing {
    std::string name;
    std::string version;
    std::string state;
    std::string reason;
  };

  // No version means the highest. Throws NotFound, or Unavailable for a model that is on its way or
  // has failed to load.
  std::shared_ptr<Model> find(std::string_view name, std::optional<int64_t> version) const;

  Versions versions_of(std::string_view name) const;
  std::vector<std::shared_ptr<Model>> models() const;
  std::vector<std::string> names() const;
  // Has a line for each of `on_disk` too.
  std::vector<Listing> index(const std::vector<std::string>& on_disk) const;

  // False while a model that was asked for has failed to load, and no older one serves in its
  // place, or an ensemble lacks a member.
  bool all_ready() const;

  void note_loading(const std::string& name);
  // Replaces all of a model's versions at once. With none, it is unloaded.
  void publish(const std::string& name, Versions versions);
  // What was being served stays.
  void note_failure(const std::string& name, const std::string& reason);
  void forget(const std::string& name);

 private:
  struct Entry {
    Versions versions;
    std::vector<int64_t> retired;  // The last versions to have left.
    bool loading = false;
    std::string failure;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Entry, std::less<>> entries_;
};

}  // namespace tael::serving
