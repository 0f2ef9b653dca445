#pragma once

#include <deque>
#include <functional>
#include <map>
#include <mutex>

#include "decision/state/embedded_store.h"
#include "decision/state/redis.h"

namespace tael::decision {

// Shares ids and windows among replicas. Each still records what it answers in its own state
// folder.
class RedisStore final : public Store {
 public:
  // Is told after each call to Redis why it failed, or nothing.
  using Observer = std::function<void(std::string_view problem)>;

  // All must outlive it. `log` is null for a process that only adds events. Throws if Redis cannot
  // be reached, or holds state of a newer format or under another key.
  RedisStore(Redis& redis, const Vault& vault, EmbeddedStore* log, Observer observer);

  std::unique_ptr<Transaction> begin(const Operation& operation) override;
  std::pair<EventList, int64_t> peek(const Operation& operation, const KeyAccess& access) override;
  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override;
  void mark_complete(const std::string& decision, std::span<const int64_t> series) override;
  void feed_only(const std::string& decision, std::span<const int64_t> series) override;

  // The ways in which this Redis is set to lose what it has acknowledged.
  std::vector<std::string> risks();

  // Removes a customer's ids and events. Returns how many events.
  int64_t erase(std::string_view customer);

 private:
  class RedisTransaction;

  RedisCommand command(std::string_view script, const Operation& operation,
                       std::string payload) const;
  // Nothing if Redis fails. Some of the releases that are owed go first.
  std::optional<RedisReply> run(const RedisCommand& command, TimePoint deadline);
  void owe(RedisCommand release);
  std::vector<RedisCommand> take_owed();
  void put_back(std::vector<RedisCommand> releases);
  void read_events(std::string_view packed, EventList& events) const;

  Redis& redis_;
  const Vault& vault_;
  EmbeddedStore* log_;
  Observer observer_;
  std::mutex mutex_;
  std::map<std::string, std::vector<int64_t>> fed_;  // By decision.
  std::deque<RedisCommand> owed_;  // The releases that Redis did not take, oldest first.
};

}  // namespace tael::decision
