#include "service/queue_depth.h"

#include <cmath>

namespace tael::service {

void QueueDepth::add(int change, TimePoint now) {
  const std::lock_guard lock(mutex_);
  advance(now);
  depth_ += change;
}

void QueueDepth::add_past(Duration waited, TimePoint now) {
  const std::lock_guard lock(mutex_);
  advance(now);
  mean_ += to_seconds(waited);
}

double QueueDepth::mean(TimePoint now) {
  const std::lock_guard lock(mutex_);
  advance(now);
  return mean_;
}

void QueueDepth::advance(TimePoint now) {
  if (now <= updated_) return;  // Threads read the clock before they take the lock.
  mean_ = depth_ + (mean_ - depth_) * std::exp(-to_seconds(now - updated_));
  updated_ = now;
}

}  // namespace tael::service
