#pragma once

#include <array>
#include <cstdint>

#include "base/clock.h"

namespace tael {

// Durations counted in fixed ranges, as Prometheus takes them.
struct TimeHistogram {
  static constexpr std::array<int64_t, 20> kBoundsInMicroseconds{
      5,       10,      25,        50,        100,       250,       500,
      1'000,   2'500,   5'000,     10'000,    25'000,    50'000,    100'000,
      300'000, 500'000, 1'000'000, 2'500'000, 5'000'000, 10'000'000};

  std::array<uint64_t, kBoundsInMicroseconds.size() + 1> counts{};  // The last has no bound.
  uint64_t count = 0;
  Duration total{};

  void add(Duration time) {
    size_t range = 0;
    while (range < kBoundsInMicroseconds.size() &&
           time > std::chrono::microseconds(kBoundsInMicroseconds[range]))
      ++range;
    ++counts[range];
    ++count;
    total += time;
  }
};

}  // namespace tael
