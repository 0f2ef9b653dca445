#pragma once

#include <array>
#include <cstdint>

#include "base/clock.h"

namespace tael::serving {

// What a batch costs on one device by its work (rows times length), learnt from those that ran.
class CostModel {
 public:
  void observe(int64_t work, Duration cost);

  bool empty() const { return measured_ == 0; }

  // Zero while empty. Beyond the largest batch seen, it expects no gain from batching.
  Duration estimate(int64_t work) const;
  // The same, but beyond that batch it follows the trend. It decides what is worth a try.
  Duration hope(int64_t work) const;

  // Whether a batch within a factor of two of this one, or a larger one, has run.
  bool reaches(int64_t work) const;

 private:
  struct Point {
    double work = 0;
    double nanoseconds = 0;
  };

  std::array<Point, 64> points_;  // A moving average for each power of two.
  uint64_t measured_ = 0;         // A bit for each point that has a value.
};

}  // namespace tael::serving
