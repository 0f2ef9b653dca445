#include "stats/intervals.h"

namespace tael {
namespace {

constexpr double kZ = 1.959963984540054;  // The normal quantile of 97.5%.

}  // namespace

Estimate Share::estimate() const {
  if (total == 0) return {};
  const auto n = static_cast<double>(total);
  const double p = static_cast<double>(count) / n;
  const double centre = (p + kZ * kZ / (2 * n)) / (1 + kZ * kZ / n);
  const double reach = kZ * std::sqrt(p * (1 - p) / n + kZ * kZ / (4 * n * n)) / (1 + kZ * kZ / n);
  return {p, count == 0 ? 0 : centre - reach, count == total ? 1 : centre + reach};
}

Estimate ratio_of(const Share& share, const Share& reference) {
  if (share.total == 0 || reference.count == 0) return {};
  if (share.count == 0) return {0, 0, share.estimate().high / reference.estimate().low};
  const auto variance_of_log = [](const Share& each) {
    return 1 / static_cast<double>(each.count) - 1 / static_cast<double>(each.total);
  };
  const double ratio = share.estimate().value / reference.estimate().value;
  const double factor =
      std::exp(kZ * std::sqrt(variance_of_log(share) + variance_of_log(reference)));
  return {ratio, ratio / factor, ratio * factor};
}

void Mean::add(double value) {
  const double step = value - mean_;
  mean_ += step / static_cast<double>(++count_);
  squares_ += step * (value - mean_);
}

double Mean::squared_error() const {
  const auto n = static_cast<double>(count_);
  return count_ < 2 ? NAN : squares_ / (n - 1) / n;
}

Estimate Mean::difference_from(const Mean& other) const {
  const double difference = value() - other.value();
  const double reach = kZ * std::sqrt(squared_error() + other.squared_error());
  return {difference, difference - reach, difference + reach};
}

}  // namespace tael
