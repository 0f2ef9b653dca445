#pragma once

#include <map>
#include <mutex>

#include "decision/log/journal.h"
#include "decision/state/decision_log.h"
#include "decision/state/key_cache.h"
#include "decision/state/pool.h"

namespace tael::decision {

// Keeps everything in a state folder. A decision's id, events and record commit in one transaction,
// and the next decision on its keys sees them at once, without waiting for the disk.
class EmbeddedStore final : public DecisionLog, private TimelineSource {
 public:
  // The folder must outlive it. `decides` says that this process holds the folder's lock for that.
  EmbeddedStore(const StateFolder& folder, bool decides);

  void settle_id(Operation& operation) override;
  std::unique_ptr<Transaction> begin(const Operation& operation) override;
  void peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) override;
  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override;
  void restore_events(std::span<const Operation> operations) override;
  void copy_series(const SeriesCopy& copy) override;
  void summarise() override;
  void in_bulk(FunctionRef<void()> load) override;
  void note_history(const LoadedHistory& history) override;
  std::vector<TimeSpan> histories(const std::string& decision,
                                  const std::string& event_type) override;
  void feed_only(const std::string& decision, std::span<const int64_t> series) override;
  Graphs& graphs() override { return graphs_; }

  bool is_failing() override;
  void require_running() const override { folder_.health().require_running(); }
  uint64_t commits() const override { return journal_.commits(); }
  int64_t last_sequence() override;
  std::vector<Entry> entries_after(int64_t sequence, int64_t most) override;
  std::string body_of(const Entry& entry) const override;
  std::string event_key_of(const Entry& entry) const override;
  void update_indexes() override;
  std::optional<Entry> last_scores(const Operation& operation) override;
  void record_shadow(Operation operation, Entry entry,
                     std::function<void(const Status&)> done) override;
  std::vector<Entry> entries_with_id(int64_t id_key) override;
  void record_follow_ups(std::vector<FollowUp> follow_ups, OnFollowedUp done) override;
  std::optional<std::string> setting(std::string_view name) override;
  void keep_setting(std::string_view name, const std::string& value, bool is_noted) override;
  void read_events(std::string_view decision, int64_t after,
                   FunctionRef<void(const Entry&)> visit) override;
  std::optional<int64_t> paused_at(std::string_view decision, int64_t series) override;
  void declare_event_types(std::string_view decision,
                           std::span<const std::string> event_types) override;
  void resume_series(std::string_view decision, std::span<const SeriesOrigin> series) override;
  void distrust_series() override;
  std::vector<Entry> unshared(int64_t most) override;
  void mark_shared(int64_t through) override;

 private:
  class EmbeddedTransaction;
  class BulkLoad;
  static constexpr size_t kStripes = 1024;

  Stripe& stripe_of(std::string_view digest) {
    return stripes_[static_cast<uint64_t>(unpack(digest)) % kStripes];
  }
  void heed_outside_changes(Database& database, uint64_t changes);

  // embedded_windows.cc has these.
  std::optional<std::string> page(std::string_view key, int64_t number) override;
  int64_t count_values(std::string_view key, TimeSpan span,
                       std::span<const double> except) override;
  bool has_value(std::string_view key, TimeSpan span, double value,
                 std::span<const Position> except) override;
  Timeline read_key(Database& database, const std::string& key, int64_t from);
  void load(Database& database, const KeyAccess& access, uint64_t changes, CachedKey& cached);
  // Runs `work` again if a page has gone, which a fold or another process may cause at any time.
  void despite_lost_pages(FunctionRef<void()> work);
  void fold_if_due(CachedKey& cached, uint64_t epoch);
  void copy_timelines(const SeriesCopy& copy);

  std::optional<Coverage> known_coverage(const Operation& operation, const KeyAccess& access);
  // Records an event unless its id is known. True if the windows are then to be given it.
  bool insert_once(LogTransaction& transaction, Operation& operation, bool is_history,
                   std::vector<Addition>& additions);
  void add_in_bulk(std::span<Operation> operations, const OnAdded& done);
  void change_series(FunctionRef<void(Database&)> change);
  void mark_arriving(std::span<const Operation> operations, bool are_arriving);
  void note_added(const Operation& operation);

  const StateFolder& folder_;
  const bool decides_;
  ChangeCounter outside_changes_;
  std::atomic<uint64_t> heeded_changes_ = 0;  // By the backlog.
  Pool<Database> readers_;
  std::vector<Stripe> stripes_{kStripes};
  Graphs graphs_;
  BulkLoad* bulk_ = nullptr;

  std::mutex since_mutex_;
  std::map<int64_t, Coverage> since_;  // By series.
  uint64_t since_read_at_ = 0;         // Of outside_changes_.
  TimePoint since_lapses_;

  Journal journal_;  // Last, as its writes use the rest until it has ended.
};

}  // namespace tael::decision
