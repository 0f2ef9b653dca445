#pragma once

#include <map>
#include <mutex>

#include "decision/log/journal.h"
#include "decision/state/key_cache.h"
#include "decision/state/pool.h"
#include "decision/state/store.h"

namespace tael::decision {

// Keeps everything in a state folder. A decision's id, events and record commit in one transaction,
// and the next decision on its keys sees them at once, without waiting for the disk.
class EmbeddedStore final : public Store {
 public:
  // The folder must outlive it. `decides` says that this process holds the folder's lock for that.
  EmbeddedStore(const StateFolder& folder, bool decides);

  std::unique_ptr<Transaction> begin(const Operation& operation) override;
  std::pair<EventList, int64_t> peek(const Operation& operation, const KeyAccess& access) override;
  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override;
  void mark_complete(const std::string& decision, std::span<const int64_t> series) override;
  void feed_only(const std::string& decision, std::span<const int64_t> series) override;
  Graphs* graphs() override { return &graphs_; }

  // The customer's last record whose scores came from its models, if it was committed with those.
  std::optional<Entry> last_scores(const Operation& operation);
  // Whether the decision that has the claim's id is on record, and not erased. In a write only.
  bool has_record(LogTransaction& transaction, const Operation& operation);
  std::optional<std::string> setting(std::string_view name);

  Journal& journal() { return journal_; }

 private:
  class EmbeddedTransaction;
  static constexpr size_t kStripes = 1024;

  Stripe& stripe_of(std::string_view digest) {
    return stripes_[static_cast<uint64_t>(unpack(digest)) % kStripes];
  }
  void heed_outside_changes(Database& database, uint64_t changes);
  void read_events(Database& database, const KeyAccess& access, EventList& events);
  void load(Database& database, const KeyAccess& access, uint64_t changes, CachedKey& cached);
  std::optional<int64_t> known_since(const Operation& operation, const KeyAccess& access);
  Addition insert_once(Database& database, Operation& operation, bool is_history);
  void mark_arriving(std::span<const Operation> operations, bool are_arriving);
  void note_added(const Operation& operation);

  const StateFolder& folder_;
  const bool decides_;
  ChangeCounter outside_changes_;
  std::atomic<uint64_t> heeded_changes_ = 0;  // By the backlog.
  Pool<Database> readers_;
  std::vector<Stripe> stripes_{kStripes};
  Graphs graphs_;

  std::mutex since_mutex_;
  std::map<int64_t, int64_t> since_;  // By series.
  uint64_t since_read_at_ = 0;        // Of outside_changes_.

  Journal journal_;  // Last, as its writes use the rest until it has ended.
};

}  // namespace tael::decision
