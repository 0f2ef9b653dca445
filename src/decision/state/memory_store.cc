#include <map>
#include <mutex>

#include "decision/state/store.h"
#include "table/words.h"

namespace tael::decision {
namespace {

class MemoryStore final : public Store {
 public:
  std::unique_ptr<Turn> begin(const Claim& claim) override {
    return std::make_unique<MemoryTurn>(*this, claim);
  }

  std::pair<EventList, int64_t> peek(const Claim& claim, const Touch& touch) override {
    const std::lock_guard lock(mutex_);
    return {events_[touch.key], complete_from(claim, touch)};
  }

  void add_events(std::vector<Claim> claims, bool /*are_history*/, OnAdded done) override {
    std::unique_lock lock(mutex_);
    for (const Claim& claim : claims) add(claim);
    lock.unlock();
    done({}, std::vector(claims.size(), Addition::Added));
  }

  void mark_complete(const std::string& /*decision*/, std::span<const int64_t> series) override {
    const std::lock_guard lock(mutex_);
    for (const int64_t each : series) since_[each] = kAlwaysComplete;
  }

  void feed_only(const std::string& /*decision*/, std::span<const int64_t> /*series*/) override {}
  Graphs* graphs() override { return &graphs_; }

 private:
  class MemoryTurn final : public Turn {
   public:
    MemoryTurn(MemoryStore& store, const Claim& claim)
        : store_(store), claim_(claim), lock_(store.mutex_, std::defer_lock) {
      if (!claim.touches.empty()) lock_.lock();
    }

    Finding finding() const override { return Finding::New; }
    const EventList& events(size_t touch) const override {
      return store_.events_[claim_.touches[touch].key];
    }
    int64_t complete_from(size_t touch) const override {
      return store_.complete_from(claim_, claim_.touches[touch]);
    }
    void commit(Entry /*entry*/, bool /*has_scores*/, std::string answer, OnAnswer done) override {
      store_.add(claim_);
      done({}, std::move(answer));
    }
    void repeat(OnAnswer done) override { done({Status::Internal, "no id is kept"}, {}); }

   private:
    MemoryStore& store_;
    const Claim& claim_;
    std::unique_lock<std::mutex> lock_;
  };

  int64_t complete_from(const Claim& claim, const Touch& touch) const {
    const auto since = since_.find(touch.series);
    return since == since_.end() ? claim.time : since->second;
  }

  void add(const Claim& claim) {
    graphs_.add(claim.dated_edges());
    for (const Touch& touch : claim.touches) {
      since_.try_emplace(touch.series, claim.time);
      if (touch.adds) events_[touch.key].add(claim.event(touch));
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
