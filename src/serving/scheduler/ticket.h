#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <span>
#include <string>

#include "base/clock.h"
#include "base/status.h"

namespace tael::serving {

// A request's place in one of Triton's sequences.
struct SequenceStep {
  std::string id;  // Empty for none. As a message would show it, so that 7 and '7' differ.
  bool starts = false;
  bool ends = false;
};

// What a caller asks of the scheduler.
struct Terms {
  int tenant = 0;               // An index into Tenancy::tenants.
  uint64_t priority = 0;        // Triton's: 1 is the most urgent, and 0 takes the default.
  Duration timeout{};           // Triton's: the longest wait in the queue; zero takes the default.
  TimePoint deadline = kNever;  // When the answer is of no more use.
  SequenceStep sequence;
};

// All that the scheduler knows of a request. It must stay in place while it is queued.
struct Ticket {
  Terms terms;
  int64_t rows = 1;
  int64_t length = 1;                // The size of a row, as the product of `extents`.
  std::span<const int64_t> extents;  // Those that vary between requests, the batch aside.
  int64_t bytes = 0;
  std::atomic<bool> cancelled = false;  // Any thread may set it: nobody waits for the answer.

  // The rest is written by the scheduler.
  Status status;
  TimePoint arrival;
  TimePoint timeout_at = kNever;
  uint64_t level = 0;
  uint64_t serial = 0;
  bool delayed = false;  // It timed out, and now waits behind the others of its level.

  int64_t work() const { return std::max<int64_t>(rows * length, 1); }
  TimePoint expiry() const { return std::min(timeout_at, terms.deadline); }
};

}  // namespace tael::serving
