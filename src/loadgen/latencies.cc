#include "loadgen/latencies.h"

#include <algorithm>
#include <cmath>

namespace tael::loadgen {
namespace {

constexpr double kStepsForEachDoubling = 144;

}  // namespace

void Latencies::add(Duration latency) {
  const double nanoseconds = std::max<double>(latency.count(), 1);
  const auto step = static_cast<size_t>(std::ceil(std::log2(nanoseconds) * kStepsForEachDoubling));
  if (step >= counts_.size()) counts_.resize(step + 1);
  ++counts_[step];
  ++count_;
  total_ += latency;
  longest_ = std::max(longest_, latency);
}

Duration Latencies::quantile(double share) const {
  auto left = static_cast<int64_t>(std::ceil(share * count_));
  for (size_t step = 0; step < counts_.size(); ++step) {
    left -= counts_[step];
    if (left <= 0)
      return std::min(Duration(std::llround(std::exp2(step / kStepsForEachDoubling))), longest_);
  }
  return longest_;
}

}  // namespace tael::loadgen
