#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "decision/state/embedded_store.h"
#include "decision/state/redis_lookups.h"
#include "decision/state/redis_store.h"

namespace tael::decision {

struct StoreOptions {
  StateOptions state;  // With no path nothing is recorded, and windows last as long as the process.
  RedisOptions redis;  // With no URL, look-ups in it are unreachable.
  bool shares_state = false;  // Windows and ids are in Redis.

  // Hears what an operator should know. Any thread may call it, and it is told nothing personal.
  std::function<void(const std::string& message)> warn = [](const std::string&) {};
};

// The places where a process keeps and finds things, opened together. Safe to share among threads.
class Stores {
 public:
  // Only one process at a time that `decides` may use a state folder.
  Stores(StoreOptions options, bool decides);

  Store& store() { return *store_; }
  const Vault& vault() const { return folder_ ? folder_->vault() : vault_; }
  RedisLookups& lookups() { return lookups_; }
  bool is_shared() const { return options_.shares_state; }

  // Each is null where there is none.
  const StateFolder* folder() const { return folder_ ? &*folder_ : nullptr; }
  EmbeddedStore* embedded() { return embedded_.get(); }
  Redis* redis() { return redis_.get(); }

  void warn(const std::string& message) const { options_.warn(message); }
  // Warns when Redis begins to fail, and when it stops.
  void note_redis(std::string_view problem);
  uint64_t redis_failures() const { return redis_failures_; }

 private:
  StoreOptions options_;
  Vault vault_;
  std::optional<StateFolder> folder_;
  net::Descriptor lock_;
  std::unique_ptr<Redis> redis_;
  RedisLookups lookups_;
  std::atomic<bool> is_redis_failing_ = false;
  std::atomic<uint64_t> redis_failures_ = 0;
  std::unique_ptr<EmbeddedStore> embedded_;
  std::unique_ptr<Store> other_;
  Store* store_;
};

}  // namespace tael::decision
