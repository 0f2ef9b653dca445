#include <map>
#include <mutex>

#include "base/strings.h"
#include "decision/state/store.h"

namespace tael::decision {
namespace {

class MemoryStore final : public Store {
 public:
  std::unique_ptr<Transaction> begin(const Operation& operation) override {
    return std::make_unique<MemoryTransaction>(*this, operation);
  }

  std::pair<EventList, int64_t> peek(const Operation& operation, const KeyAccess& access) override {
    const std::lock_guard lock(mutex_);
    return {events_[access.key], complete_from(operation, access)};
  }

  void add_events(std::vector<Operation> operations, bool /*are_history*/, OnAdded done) override {
    std::unique_lock lock(mutex_);
    for (const Operation& operation : operations) add(operation);
    lock.unlock();
    done({}, std::vector(operations.size(), Addition::Added));
  }

  void mark_complete(const std::string& /*decision*/, std::span<const int64_t> series) override {
    const std::lock_guard lock(mutex_);
    for (const int64_t each : series) since_[each] = kAlwaysComplete;
  }

  void feed_only(const std::string& /*decision*/, std::span<const int64_t> /*series*/) override {}
  Graphs* graphs() override { return &graphs_; }

 private:
  class MemoryTransaction final : public Transaction {
   public:
    MemoryTransaction(MemoryStore& store, const Operation& operation)
        : store_(store), operation_(operation), lock_(store.mutex_, std::defer_lock) {
      if (!operation.accesses.empty()) lock_.lock();
    }

    IdState id_state() const override { return IdState::New; }
    const EventList& events(size_t access) const override {
      return store_.events_[operation_.accesses[access].key];
    }
    int64_t complete_from(size_t access) const override {
      return store_.complete_from(operation_, operation_.accesses[access]);
    }
    void commit(Entry /*entry*/, bool /*has_scores*/, std::string answer, OnAnswer done) override {
      store_.add(operation_);
      done({}, std::move(answer));
    }
    void repeat(OnAnswer done) override { done({Status::Internal, "no id is kept"}, {}); }

   private:
    MemoryStore& store_;
    const Operation& operation_;
    std::unique_lock<std::mutex> lock_;
  };

  int64_t complete_from(const Operation& operation, const KeyAccess& access) const {
    const auto since = since_.find(access.series);
    return since == since_.end() ? operation.time : since->second;
  }

  void add(const Operation& operation) {
    graphs_.add(operation.dated_edges());
    for (const KeyAccess& access : operation.accesses) {
      since_.try_emplace(access.series, operation.time);
      if (access.adds) events_[access.key].add(operation.event(access));
    }
  }

  std::mutex mutex_;
  TextMap<EventList> events_;
  std::map<int64_t, int64_t> since_;
  Graphs graphs_;
};

}  // namespace

std::unique_ptr<Store> make_memory_store() { return std::make_unique<MemoryStore>(); }

}  // namespace tael::decision
