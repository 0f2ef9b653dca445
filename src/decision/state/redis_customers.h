#pragma once

#include <set>
#include <string>
#include <vector>

#include "decision/features/summary.h"
#include "decision/state/redis.h"

// Redis has for each customer a sorted set that lists what is theirs, each item until it expires.
// So an erasure goes straight to those keys, and visits no other.

namespace tael::decision {

// Where one event, and its id, may be found.
struct CustomerItem {
  std::string event_key;  // Of an event from format 1, only the first eight bytes.
  int64_t time = 0;
  std::set<std::string> entities;   // Their digests.
  std::set<std::string> edge_keys;  // Of the series that it has edges in.

  Position position() const;

  static CustomerItem unpack(std::string_view bytes);
  // Adds it to the set of this name, for so many seconds.
  RedisCommand listing(const std::string& name, int64_t seconds) const;
};

}  // namespace tael::decision
