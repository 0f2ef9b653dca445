#pragma once

#include <cstdint>
#include <list>
#include <mutex>
#include <string>
#include <vector>

#include "decision/features/timeline.h"

namespace tael::decision {

// What memory holds of one key: the events that are on their way to the disk, and a copy of those
// that were read lately.
struct CachedKey {
  static constexpr int64_t kNothingLoaded = INT64_MAX;

  struct Pending {
    uint64_t write = 0;  // As the journal numbers it.
    Event event;
  };

  std::string key;
  std::vector<Pending> pending;
  Timeline events;  // All from `loaded_from` on, the pending among them.
  int64_t loaded_from = kNothingLoaded;
  uint64_t outside_changes = 0;  // When they were loaded.

  int64_t unfolded = 0;  // As far as is known, its events that are not in its timeline on the disk.
  uint64_t folding = 0;  // The write that folds them, if one is on its way.

  bool is_loaded() const { return loaded_from != kNothingLoaded; }
  void unload() {
    loaded_from = kNothingLoaded;
    events = {};
  }
  void add(const Event& event);
};

// An answer on its way to the disk.
struct PendingAnswer {
  uint64_t write = 0;
  std::string event_key;
  std::string request;
  std::string answer;
};

// The ids and keys whose digests share some bits. Holding its lock orders all who use them.
class Stripe {
 public:
  // Forgets what the disk now has, and everything if the journal has failed since the last call.
  void catch_up(uint64_t epoch, uint64_t committed);

  // The result lasts until the next catch_up.
  CachedKey& key(const std::string& digest);

  std::mutex mutex;
  std::vector<PendingAnswer> answers;
  std::vector<std::string> arriving_events;  // The ids of those on their way to the disk.

 private:
  uint64_t epoch_ = 0;
  std::list<CachedKey> keys_;  // The latest to be used comes first.
};

}  // namespace tael::decision
