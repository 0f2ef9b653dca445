#pragma once

#include <deque>
#include <functional>
#include <mutex>
#include <thread>

#include "decision/state/decision_log.h"
#include "decision/state/redis_customers.h"
#include "decision/state/redis_entities.h"
#include "decision/state/redis_graphs.h"
#include "decision/state/redis_ids.h"
#include "decision/state/redis_series.h"

namespace tael::decision {

// Shares ids, windows and graphs among replicas. Each still records what it answers in its own log.
//
// An id and the entities of its windows lie on different shards, so no transaction covers them.
// Instead a request first claims its id, which settles the time of its event, and every later write
// counts once for that id and time. So a retry, or the replica's log, can finish what was begun,
// and give Redis again what an outage kept from it or a failover dropped.
//
// The record of a request that was overtaken has a later time than its claim, by up to kClockSlack.
// Once the id has expired or been lost, a backfill of that record cannot learn the claim's time. So
// whatever gives Redis events of the past takes one with the same id and nearly the same time to be
// the same event.
class RedisStore final : public Store {
 public:
  // Is told after each call to Redis why it failed, or nothing.
  using Observer = std::function<void(std::string_view problem)>;

  // All must outlive it. `log` is null for a process that has no state folder, or only erases.
  // Throws if Redis cannot be reached, or holds state of a newer format or under another key.
  RedisStore(Redis& redis, const Vault& vault, DecisionLog* log, Observer observer,
             bool decides = false);

  void settle_id(Operation& operation) override;
  std::unique_ptr<Transaction> begin(const Operation& operation) override;
  void peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) override;
  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override;
  std::vector<Addition> claim(std::span<Operation> operations) override;
  SharedId find_shared(const Operation& operation) override;
  void restore_events(std::span<const Operation> operations) override;
  void copy_series(const SeriesCopy& copy) override;
  void note_history(const LoadedHistory& history) override;
  std::vector<TimeSpan> histories(const std::string& decision,
                                  const std::string& event_type) override;
  void feed_only(const std::string& decision, std::span<const int64_t> series) override;
  std::string identity() override;
  Graphs& graphs() override { return graphs_.graphs(); }

  // The ways in which this Redis is set to lose what it has acknowledged.
  std::vector<std::string> risks();

  // Removes a customer's ids and events, but for those that stay. Returns how many events.
  int64_t erase(std::string_view customer, std::span<const int64_t> events_that_stay);

 private:
  class RedisTransaction;

  // One event, as Redis is given it.
  struct Shared {
    std::string event_key;
    HeldId::Holder holder;
    int64_t id_expires = 0;
    std::vector<KeyedEvent> events;
    std::vector<Posting> edges;

    // Takes the time and the arrival of the one that holds its id.
    void follow(const HeldId::Holder& first);
    CustomerItem item() const;
    // Adds the command that lists it under its customer, if it has one.
    void list(std::vector<RedisCommand>& commands) const;
    // For the log, from which it may have to be given again.
    std::string pack(const Vault& vault) const;
  };
  // A claim that is to be given back.
  struct Release {
    Shared shared;
    uint64_t claimant = 0;
  };
  // What the log's thread leaves for this store's. That may come after the store has gone.
  struct Mailbox {
    struct Recorded {
      RedisIds::Update id;
      std::string tenant;
      std::shared_ptr<const std::string> phrases;
    };

    std::atomic<uint64_t> unshared = 0;  // Answers that have been recorded, and that Redis lacks.
    std::mutex mutex;
    std::vector<Recorded> recorded;
  };

  Shared shared_of(const Operation& operation) const;
  // Gives Redis these events. Those of a request or a live event go to the entities' tails.
  void append(const Shared& shared, std::vector<RedisCommand> commands, TimePoint deadline);
  void merge(std::span<Shared> all, RedisEntities::Changes changes, TimePoint deadline,
             int64_t leeway = kClockSlack);
  std::vector<Addition> add_to_redis(std::span<Operation> operations, bool are_history);
  Coverage coverage(const Operation& operation, const KeyAccess& access,
                    std::optional<int64_t> since, Timeline* events) const;
  void require_working_log();
  // Tells the observer how it went.
  bool observe(FunctionRef<void()> work);

  // redis_recovery.cc has these.
  void release(const Release& owed, TimePoint deadline);
  void owe(Release owed);
  void repay(TimePoint deadline);
  void give_again(std::span<const Entry> entries, TimePoint deadline);
  bool is_behind() const;
  // Whether windows may lack events: this replica's, or those that others are yet to give again.
  bool may_lack_events() const { return is_behind() || is_replaying_; }
  // Gives Redis a part of what it lacks. False if it could not.
  bool catch_up(TimePoint deadline);
  void share_unshared(TimePoint deadline);
  void check_marks(TimePoint deadline);
  void replay_some(TimePoint deadline);
  void shrink_recorded();
  void tend_until_stopped(const std::stop_token& stop);

  // redis_migration.cc has these.
  void check_format();
  void migrate();
  void migrate_series(const std::string& name);
  void migrate_ids(std::span<const std::string> names);
  void migrate_events(std::vector<std::string> names);

  Redis& redis_;
  const Vault& vault_;
  DecisionLog* log_;
  Observer observer_;
  const bool decides_;
  RedisIds ids_;
  RedisEntities entities_;
  RedisSeries series_;
  RedisGraphs graphs_;
  std::atomic<int64_t> first_used_ = 0;
  std::atomic<int64_t> migrated_ = INT64_MIN;  // When, if the state was once of format 1.

  std::mutex owed_mutex_;
  std::deque<Release> owed_;  // Oldest first.
  const std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>();

  // What is known of Redis's losses. All but the atomics are under the mutex.
  struct Replay {
    int64_t after = 0;            // The entries after this one are yet to be given again.
    TimePoint until;              // Those that are recorded before this time.
    std::optional<int64_t> last;  // Of those, once it has passed.
  };
  std::timed_mutex recovery_mutex_;
  std::string replica_;
  std::map<std::string, std::string> histories_;  // By shard: the one that the replay is for.
  int64_t marked_through_ = 0;
  std::optional<Replay> replay_;
  std::atomic<uint64_t> unshared_settled_ = 0;  // The mailbox's count when the log last had none.
  std::atomic<bool> must_check_marks_ = false;
  std::atomic<bool> has_lost_events_ = false;
  std::atomic<bool> is_replaying_ = false;

  std::jthread tender_;
};

}  // namespace tael::decision
