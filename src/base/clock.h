#pragma once

#include <chrono>

namespace tael {

using Clock = std::chrono::steady_clock;
using TimePoint = Clock::time_point;
using Duration = Clock::duration;

constexpr TimePoint kNever = TimePoint::max();

inline double to_seconds(Duration duration) {
  return std::chrono::duration<double>(duration).count();
}

// For a time that a user gave. It stops at a year, so that adding it to the clock cannot overflow.
inline Duration from_seconds(double seconds) {
  constexpr double kYear = 365 * 86400.0;
  return std::chrono::round<Duration>(
      std::chrono::duration<double>(seconds < kYear ? seconds : kYear));
}

}  // namespace tael
