#pragma once

#include <condition_variable>
#include <deque>
#include <functional>
#include <map>
#include <mutex>
#include <thread>

#include "decision/state/decision_log.h"
#include "decision/state/redis.h"

namespace tael::decision {

// Shares ids and windows among replicas. Each still records what it answers in its own log, and
// gives Redis from there what it answered while Redis was away.
class RedisStore final : public Store {
 public:
  // Is told after each call to Redis why it failed, or nothing.
  using Observer = std::function<void(std::string_view problem)>;

  // All must outlive it. `log` is null for a process that only adds history, or erases. Throws if
  // Redis cannot be reached, or holds state of a newer format or under another key.
  RedisStore(Redis& redis, const Vault& vault, DecisionLog* log, Observer observer);

  void settle_id(Operation& operation) override;
  std::unique_ptr<Transaction> begin(const Operation& operation) override;
  std::pair<EventList, Coverage> peek(const Operation& operation, const KeyAccess& access) override;
  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override;
  void restore_events(std::span<const Operation> operations) override;
  void copy_series(const SeriesCopy& copy) override;
  void note_history(const LoadedHistory& history) override;
  std::vector<TimeSpan> histories(const std::string& decision,
                                  const std::string& event_type) override;
  void feed_only(const std::string& decision, std::span<const int64_t> series) override;
  std::vector<Addition> claim(std::span<Operation> operations) override;
  SharedId find_shared(const Operation& operation) override;
  std::string identity() override;

  // The ways in which this Redis is set to lose what it has acknowledged.
  std::vector<std::string> risks();

  // Removes a customer's ids and events, but for those that stay. Returns how many events.
  int64_t erase(std::string_view customer, std::span<const int64_t> events_that_stay);

 private:
  class RedisTransaction;

  void check_format();
  std::string fed_by(const std::string& decision) const;
  RedisCommand command(std::string_view script, const Operation& operation, std::string payload,
                       std::string expected_holders = {}) const;
  // Nothing if Redis fails. Some of the releases that are owed go first.
  std::optional<RedisReply> run(const RedisCommand& command, TimePoint deadline);
  void owe(RedisCommand release);
  std::vector<RedisCommand> take_owed();
  void put_back(std::vector<RedisCommand> releases);
  void require_working_log();
  std::vector<Addition> add_to_redis(std::span<Operation> operations, bool are_history);
  void read_events(std::string_view packed, EventList& events) const;

  // For work that no request waits for. They throw for an error in reply too.
  std::vector<RedisReply> call_all(std::span<const RedisCommand> commands,
                                   TimePoint deadline = Clock::now() + std::chrono::minutes(1));
  void for_each_key(const std::string& pattern, FunctionRef<RedisCommand(const std::string&)> make,
                    FunctionRef<void(const RedisReply&)> visit);

  bool has_unshared() const { return unshared_noted_ != unshared_settled_; }
  // Gives Redis the oldest few of the answers that it missed. False if it could not.
  bool share_some(TimePoint deadline);
  void share_until_stopped(const std::stop_token& stop);

  Redis& redis_;
  const Vault& vault_;
  DecisionLog* log_;
  Observer observer_;
  std::atomic<int64_t> first_used_ = 0;
  mutable std::mutex mutex_;
  std::map<std::string, std::string> fed_;  // By decision: its series, between spaces.
  std::deque<RedisCommand> owed_;           // The releases that Redis did not take, oldest first.

  // The first counts the unshared answers that have been recorded, and the second is what it was
  // when the log last had none. The log's thread may count one after this has gone.
  const std::shared_ptr<std::atomic<uint64_t>> unshared_count_ =
      std::make_shared<std::atomic<uint64_t>>(0);
  std::atomic<uint64_t>& unshared_noted_ = *unshared_count_;
  std::atomic<uint64_t> unshared_settled_ = 0;
  std::timed_mutex sharing_mutex_;
  std::jthread sharer_;
};

}  // namespace tael::decision
