#include <map>
#include <mutex>

#include "base/strings.h"
#include "decision/features/memory_timelines.h"
#include "decision/state/store.h"

namespace tael::decision {
namespace {

class MemoryStore final : public Store {
 public:
  explicit MemoryStore(bool keeps_ids) : keeps_ids_(keeps_ids) {}

  std::unique_ptr<Transaction> begin(const Operation& operation) override {
    return std::make_unique<MemoryTransaction>(*this, operation);
  }

  void peek(const Operation& operation, const KeyAccess& access, ReadEvents reader) override {
    const std::lock_guard lock(mutex_);
    reader(events_.at(access.key), coverage(operation, access));
  }

  void add_events(std::vector<Operation> operations, bool are_history, OnAdded done) override {
    std::vector<Addition> additions;
    std::unique_lock lock(mutex_);
    for (Operation& operation : operations) {
      const auto [addition, time] = operation.judge_as_event(holders_of(operation));
      operation.time = time;
      additions.push_back(addition);
      if (!are_history && operation.is_own_type) note_live(operation);
      if (addition == Addition::Added && keeps_ids_)
        ids_[operation.event_key].holders.event = operation.as_holder();
      if (addition == Addition::Added || (addition == Addition::Duplicate && are_history))
        add(operation);
    }
    lock.unlock();
    done({}, std::move(additions));
  }

  void restore_events(std::span<const Operation> operations) override {
    const std::lock_guard lock(mutex_);
    for (const Operation& operation : operations) add(operation);
  }

  void copy_series(const SeriesCopy& copy) override {
    const std::lock_guard lock(mutex_);
    for (const std::string& key : events_.keys()) {
      if (series_in_key(key) != copy.from) continue;
      events_.at(key).scan({INT64_MIN, 0}, [&](const Event& event) {
        if (copy.takes(static_cast<int64_t>(event.id)))
          events_.add(window_key(key, copy.mask, copy.to, copy.kind), event);
        return true;
      });
    }
  }

  void note_history(const LoadedHistory& history) override {
    const std::lock_guard lock(mutex_);
    for (const int64_t series : history.series) {
      int64_t& since = since_.try_emplace(series, history.span.first).first->second;
      since = std::min(since, history.span.first);
    }
    histories_[history.event_type].push_back(history.span);
  }

  std::vector<TimeSpan> histories(const std::string& /*decision*/,
                                  const std::string& event_type) override {
    const std::lock_guard lock(mutex_);
    return histories_[event_type];
  }

  void feed_only(const std::string& /*decision*/, std::span<const int64_t> /*series*/) override {}
  Graphs& graphs() override { return graphs_; }

 private:
  class MemoryTransaction final : public Transaction {
   public:
    MemoryTransaction(MemoryStore& store, const Operation& operation)
        : store_(store), operation_(operation), lock_(store.mutex_, std::defer_lock) {
      if (!operation.accesses.empty() || store.keeps_ids_) lock_.lock();
      holders_ = store.holders_of(operation);
    }

    IdState id_state() const override { return judge_request(operation_.as_holder(), holders_); }
    int64_t other_time() const override {
      return (holders_.decision ? holders_.decision : holders_.event)->time;
    }
    void read(size_t access, ReadEvents reader) override {
      reader(store_.events_.at(operation_.accesses[access].key), coverage(access));
    }
    Coverage coverage(size_t access) const override {
      return store_.coverage(operation_, operation_.accesses[access]);
    }
    void commit(Entry /*entry*/, bool /*has_scores*/, std::string answer, OnAnswer done) override {
      store_.add(operation_);
      if (!operation_.accesses.empty()) store_.note_live(operation_);
      if (store_.keeps_ids_) {
        HeldId& held = store_.ids_[operation_.event_key];
        held.holders.decision = operation_.as_holder();
        held.answer = answer;
      }
      done({}, std::move(answer));
    }
    void repeat(OnAnswer done) override { done({}, store_.ids_[operation_.event_key].answer); }

   private:
    MemoryStore& store_;
    const Operation& operation_;
    std::unique_lock<std::mutex> lock_;
    IdHolders holders_;
  };

  struct HeldId {
    IdHolders holders;
    std::string answer;
  };

  // It runs through history, where the clock says nothing, so ids last by the events' own times.
  IdHolders holders_of(const Operation& operation) const {
    const auto held = ids_.find(operation.event_key);
    if (held == ids_.end()) return {};
    IdHolders holders = held->second.holders;
    for (std::optional<IdHolder>* holder : {&holders.decision, &holders.event}) {
      if (*holder && std::abs((*holder)->time - operation.time) >= operation.keep_ids)
        holder->reset();
    }
    return holders;
  }

  Coverage coverage(const Operation& operation, const KeyAccess& access) const {
    const auto since = since_.find(access.series);
    return {since == since_.end() ? operation.time : since->second};
  }

  void add(const Operation& operation) {
    graphs_.add(operation.dated_edges());
    for (const KeyAccess& access : operation.accesses) {
      since_.try_emplace(access.series, operation.time);
      if (access.adds) events_.add(access.key, operation.event(access));
    }
  }

  void note_live(const Operation& operation) {
    if (!std::exchange(is_live_, true)) histories_[""].push_back({operation.time, INT64_MAX});
  }

  const bool keeps_ids_;
  std::mutex mutex_;
  bool is_live_ = false;
  TextMap<HeldId> ids_;
  TextMap<std::vector<TimeSpan>> histories_;
  MemoryTimelines events_;
  std::map<int64_t, int64_t> since_;
  Graphs graphs_;
};

}  // namespace

std::unique_ptr<Store> make_memory_store(bool keeps_ids) {
  return std::make_unique<MemoryStore>(keeps_ids);
}

}  // namespace tael::decision
