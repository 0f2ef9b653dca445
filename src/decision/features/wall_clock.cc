#include "decision/features/wall_clock.h"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstdlib>
#include <mutex>

namespace tael::decision {
namespace {

std::mutex process_clock_mutex;
WallClock process_clock;
// While the clock has not stepped, its offset from the steady one. Most readings need no more.
std::atomic<int64_t> usual_offset = 0;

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
  constexpr int64_t kUsualJitter = 10'000;
  // In this order, a thread that is paused between the two readings sees a step forward, which
  // changes nothing.
  const int64_t steady = micros_on<std::chrono::steady_clock>();
  const int64_t system = micros_on<std::chrono::system_clock>();
  if (std::abs(system - steady - usual_offset) < kUsualJitter) return system;
  const std::lock_guard lock(process_clock_mutex);
  const int64_t time = process_clock.read(system, steady);
  usual_offset = process_clock.step() == 0 ? system - steady : 0;
  return time;
}

int64_t next_arrival() {
  static std::atomic<int64_t> latest = 0;
  const int64_t now = wall_time();
  int64_t before = latest;
  // A clock that was far ahead, and has been put right, is not waited for.
  const auto after = [&](int64_t last) {
    return last >= now && last < now + WallClock::kLargestDrift ? last + 1 : now;
  };
  while (!latest.compare_exchange_weak(before, after(before))) continue;
  return after(before);
}

int64_t wall_clock_step() {
  wall_time();
  const std::lock_guard lock(process_clock_mutex);
  return process_clock.step();
}

}  // namespace tael::decision
