#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "decision/sources/source_pool.h"
#include "decision/state/decision_log.h"
#include "decision/state/redis_lookups.h"

namespace tael::decision {

struct StoreOptions {
  StateOptions state;  // With no path nothing is recorded, and windows last as long as the process.
  RedisOptions redis;  // With no URL, look-ups in it are unreachable.
  bool shares_state = false;  // Windows and ids are in Redis.

  // Hears what an operator should know. Any thread may call it, and it is told nothing personal.
  std::function<void(const std::string& message)> warn = [](const std::string&) {};

  // Those who may call, if that is known beforehand, as it is in a server.
  std::vector<std::string> tenants;
  std::optional<int64_t> retention;  // Of records. No version may keep its ids for longer.
};

// The places where a process keeps and finds things, opened together. Safe to share among threads.
class Stores {
 public:
  // Only one process at a time that `decides` may use a state folder.
  Stores(StoreOptions options, bool decides);

  Store& store() { return *store_; }
  const Vault& vault() const { return folder_ ? folder_->vault() : vault_; }
  RedisLookups& lookups() { return lookups_; }
  SourcePool& sources() { return sources_; }
  bool is_shared() const { return options_.shares_state; }

  const std::vector<std::string>& tenants() const { return options_.tenants; }
  std::optional<int64_t> retention() const { return options_.retention; }

  // The time of a request or an event that arrives now.
  int64_t note_arrival();
  // The latest that this state folder has seen, which is later still if the clock has been set
  // back.
  int64_t latest_arrival() const { return latest_arrival_; }

  // Each is null where there is none.
  const StateFolder* folder() const { return folder_ ? &*folder_ : nullptr; }
  DecisionLog* log() { return log_.get(); }
  Redis* redis() { return redis_.get(); }

  // Notes which store this folder is used with. If that is not the one that it was, or has lost
  // everything since, it marks the windows to be built again, and returns true.
  bool heed_identity();

  void warn(const std::string& message) const { options_.warn(message); }
  // Warns when look-ups in Redis begin to fail, and when they stop.
  void note_lookups(std::string_view problem) { note_redis(problem, are_lookups_failing_); }
  uint64_t redis_failures() const { return redis_failures_; }

 private:
  void open_log(bool decides);
  void note_shared_store(const std::string& identity);
  void note_redis(std::string_view problem, std::atomic<bool>& is_failing);

  StoreOptions options_;
  Vault vault_;
  std::optional<StateFolder> folder_;
  StateFolder::DecidingLock lock_;
  std::unique_ptr<Redis> redis_;
  RedisLookups lookups_;
  // Apart, as a Redis that is full, or a standby, answers look-ups and takes no writes.
  std::atomic<bool> are_lookups_failing_ = false;
  std::atomic<bool> is_store_failing_ = false;
  std::atomic<int64_t> latest_arrival_ = 0;
  std::atomic<uint64_t> redis_failures_ = 0;
  std::unique_ptr<DecisionLog> log_;
  std::unique_ptr<Store> other_;
  Store* store_;
  SourcePool sources_{options_.warn};
};

}  // namespace tael::decision
