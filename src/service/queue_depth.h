#pragma once

#include <mutex>

#include "base/clock.h"

namespace tael::service {

// How many requests are waiting in the server: for a network thread, a worker, a store or the disk.
// Safe to share among threads.
class QueueDepth {
 public:
  void add(int change, TimePoint now);
  // For waits that are known only once they are over: their sum.
  void add_past(Duration waited, TimePoint now);

  // Over about the last second, so that a balancer or an autoscaler sees no single burst.
  double mean(TimePoint now);

 private:
  void advance(TimePoint now);

  std::mutex mutex_;
  int64_t depth_ = 0;
  double mean_ = 0;
  TimePoint updated_;
};

}  // namespace tael::service
