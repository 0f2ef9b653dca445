#include "decision/features/wall_clock.h"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <mutex>

namespace tael::decision {
namespace {

std::mutex process_clock_mutex;
WallClock process_clock;

template <class AnyClock>
int64_t micros_on() {
  return duration_cast<std::chrono::microseconds>(AnyClock::now().time_since_epoch()).count();
}

}  // namespace

int64_t WallClock::read(int64_t system, int64_t steady) {
  const int64_t offset = system - steady;
  const int64_t step = offset - offset_.value_or(offset);
  if (std::abs(step - step_) > kLargestDrift) stepped_at_ = steady;
  step_ = step;
  if (std::abs(step) <= kLargestDrift || steady - stepped_at_ >= kTimeToBelieve) {
    offset_ = offset;
    step_ = 0;
  }
  return std::max(system, steady + *offset_);
}

int64_t wall_time() {
  const std::lock_guard lock(process_clock_mutex);
  // In this order, a thread that is paused between the two readings sees a step forward, which
  // changes nothing.
  const int64_t steady = micros_on<std::chrono::steady_clock>();
  return process_clock.read(micros_on<std::chrono::system_clock>(), steady);
}

int64_t wall_clock_step() {
  wall_time();
  const std::lock_guard lock(process_clock_mutex);
  return process_clock.step();
}

}  // namespace tael::decision
