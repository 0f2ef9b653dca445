#pragma once

#include <atomic>
#include <optional>
#include <span>

#include "base/recent_cache.h"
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
  static Fetched read_reply(const Lookup& lookup, const RedisReply& reply);

  Redis* redis_;
  Counts counts_;
  RecentCache<Fetched> cache_{size_t{16} << 20};
};

}  // namespace tael::decision
