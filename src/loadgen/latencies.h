#pragma once

#include <cstdint>
#include <vector>

#include "base/clock.h"

namespace tael::loadgen {

// Durations, kept to within half a percent in constant memory.
class Latencies {
 public:
  void add(Duration latency);

  int64_t count() const { return count_; }
  Duration mean() const { return count_ == 0 ? Duration() : total_ / count_; }
  // The shortest that this share of them does not exceed. Zero if there are none.
  Duration quantile(double share) const;

 private:
  std::vector<int64_t> counts_;
  int64_t count_ = 0;
  Duration total_{};
  Duration longest_{};
};

}  // namespace tael::loadgen
