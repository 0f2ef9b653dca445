#pragma once

#include <cstdint>
#include <map>
#include <vector>

#include "base/clock.h"

namespace tael::serving {

// Triton's ModelQueuePolicy.
struct QueuePolicy {
  bool delay_on_timeout = false;
  Duration timeout{};  // Zero for none.
  bool allow_override = false;
  int64_t max_size = 0;  // Zero leaves the server's bound.
};

// How one model's requests are queued and merged.
struct BatchPolicy {
  enum class Merging {
    Never,
    Fixed,     // By `preferred_rows` and `max_delay`, as in Triton.
    Adaptive,  // By measured cost, arrival rate and deadlines.
  };

  Merging merging = Merging::Never;
  int64_t max_rows = 1;
  std::vector<int64_t> preferred_rows;  // Ascending.
  Duration max_delay{};
  bool pads = false;             // Requests of different lengths may share a batch.
  bool packs = false;            // And their padding costs nothing, so any may.
  int64_t max_work = INT64_MAX;  // Rows times length in a merged batch, as memory allows.

  uint64_t levels = 0;
  uint64_t default_level = 0;
  QueuePolicy default_queue;
  std::map<uint64_t, QueuePolicy> queues;  // By level.
  bool any_timeout_counts = false;         // Triton only lets a request shorten the default.

  // For each tenant, so that one cannot take another's room.
  int64_t max_queued = 4096;
  int64_t max_queued_bytes = int64_t{256} << 20;

  const QueuePolicy& queue(uint64_t level) const {
    const auto found = queues.find(level);
    return found == queues.end() ? default_queue : found->second;
  }
};

}  // namespace tael::serving
