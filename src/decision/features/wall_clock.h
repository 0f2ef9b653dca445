#pragma once

#include <cstdint>
#include <optional>

namespace tael::decision {

// Tells the time of day, given the system's clock and a steady one, both in microseconds.
//
// The system's clock can be set back, by an operator or a time server. Events that have just been
// counted would then lie in the future, and new ones would be dated before them. So time goes on
// from where it was, by the steady clock, until the system's has held its new course for an hour. A
// step forward is followed at once, as that is what waking from a pause looks like, but is not
// relied on for the same hour, so that its correction is followed at once too.
class WallClock {
 public:
  static constexpr int64_t kLargestDrift = 1'000'000;
  static constexpr int64_t kTimeToBelieve = int64_t{3600} * 1'000'000;

  int64_t read(int64_t system, int64_t steady);
  // By how much the system's clock had stepped at the last reading. Zero once that is believed.
  int64_t step() const { return step_; }

 private:
  std::optional<int64_t> offset_;  // Of the believed time from the steady clock.
  int64_t step_ = 0;
  int64_t stepped_at_ = 0;
};

// These two use one WallClock for the process. The time is in microseconds since 1970 began.
int64_t wall_time();
int64_t wall_clock_step();
// As wall_time(), but later than any that it has given before, so that it puts arrivals in order.
int64_t next_arrival();

}  // namespace tael::decision
