#pragma once

#include <mutex>

#include "base/clock.h"

namespace tael::server {

// How many requests the server has read and not yet answered, whatever they wait for. Those that
// are answered on the thread that read them never count. Safe to share among threads.
class QueueDepth {
 public:
  void add(int change, TimePoint now);

  // Over about the last second, so that a balancer or an autoscaler sees no single burst.
  double mean(TimePoint now);

 private:
  void advance(TimePoint now);

  std::mutex mutex_;
  int64_t depth_ = 0;
  double mean_ = 0;
  TimePoint updated_;
};

}  // namespace tael::server
