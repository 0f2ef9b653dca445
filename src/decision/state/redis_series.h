#pragma once

#include <map>
#include <mutex>
#include <optional>
#include <span>

#include "decision/state/redis.h"
#include "decision/state/store.h"

namespace tael::decision {

// From when each series in Redis has had every event. That is one hash for a decision, and so on
// one shard, which could not take a call from every request. So a replica goes by its own copy, and
// a request brings that up to date if it is a few milliseconds old. Safe to share among threads.
class RedisSeries {
 public:
  // Replicas may run different versions. A series that this one does not feed is missing an event.
  void feed_only(const std::string& decision, std::span<const int64_t> series);

  // Nothing if the copy will do. It begins the operation's series at `since`, unless they have
  // begun.
  std::optional<RedisCommand> asking(const Operation& operation, int64_t since);
  void take(const std::string& decision, const RedisReply& reply);
  std::optional<int64_t> since(const std::string& decision, int64_t series) const;

  // Moves the time from which a series is complete back to this one.
  RedisCommand completing(const std::string& decision, int64_t series, int64_t since);

 private:
  struct Copy {
    std::string fed;  // The series, between spaces.
    std::map<int64_t, int64_t> since;
    TimePoint lapses;
  };

  mutable std::mutex mutex_;
  std::map<std::string, Copy> copies_;  // By decision.
};

}  // namespace tael::decision
