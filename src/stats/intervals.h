#pragma once

#include <cmath>
#include <cstdint>

// Estimates with their 95% confidence intervals. What the data cannot tell is NaN.

namespace tael {

struct Estimate {
  double value = NAN;
  double low = NAN;
  double high = NAN;
};

struct Share {
  int64_t count = 0;
  int64_t total = 0;

  // By Wilson's method, which holds for few cases and for shares near 0 or 1.
  Estimate estimate() const;
};

// The ratio of the shares of two independent groups, by Katz's method, on its logarithm. That has
// no answer where the first count is 0, so the interval then reaches to the ratio of the far ends
// of the two shares' own intervals.
Estimate ratio_of(const Share& share, const Share& reference);

// A running mean and variance, by Welford's method.
class Mean {
 public:
  void add(double value);

  int64_t count() const { return count_; }
  double value() const { return count_ == 0 ? NAN : mean_; }
  // This mean less that of an independent sample, by the normal approximation.
  Estimate difference_from(const Mean& other) const;

 private:
  double squared_error() const;

  int64_t count_ = 0;
  double mean_ = 0;
  double squares_ = 0;
};

}  // namespace tael
