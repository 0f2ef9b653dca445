#pragma once

#include <atomic>
#include <mutex>
#include <optional>
#include <span>

#include "decision/features/lookup.h"
#include "decision/state/redis.h"

namespace tael::decision {

// Fetches a request's look-ups from Redis in one round trip, through a cache of bounded size. Safe
// to share among threads.
class RedisLookups {
 public:
  struct Counts {
    std::atomic<uint64_t> hits = 0;
    std::atomic<uint64_t> misses = 0;
    std::atomic<uint64_t> failures = 0;  // Of round trips.
  };

  // With no client, every look-up is unreachable.
  explicit RedisLookups(Redis* redis) : redis_(redis) {}

  // Settles each of those that are in Redis. `limit` is the request's own on their age. Returns why
  // Redis could not be read, or nothing.
  std::string fetch(std::span<const Lookup> lookups, std::optional<int64_t> limit,
                    TimePoint deadline, Frame& frame);

  const Counts& counts() const { return counts_; }

 private:
  struct Fetched {
    Flaw flaw = Flaw::None;
    Found found;
    int64_t time = 0;

    // A value that does not say when it was true is as old as our copy of it.
    int64_t age(int64_t now) const {
      return std::max<int64_t>(now - found.updated.value_or(time), 0);
    }
  };

  static Fetched read_reply(const Lookup& lookup, const RedisReply& reply);
  std::optional<Fetched> recall(const std::string& name);
  void remember(const std::string& name, const Fetched& fetched);

  Redis* redis_;
  Counts counts_;
  std::mutex mutex_;
  // When the newer is full it becomes the older, so what is in use survives.
  TextMap<Fetched> newer_;
  TextMap<Fetched> older_;
};

}  // namespace tael::decision
