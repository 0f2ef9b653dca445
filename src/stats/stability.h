#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

namespace tael {

// Ranges [low, high) that are open at both ends, and then one more bin for what is missing.
class Bins {
 public:
  // The edges ascend.
  explicit Bins(std::vector<double> edges = {}) : edges_(std::move(edges)) {}

  // Up to `count` ranges that hold equal shares of the sample, as far as ties allow. A value that
  // fills a share by itself gets a range of its own. NaN is left out.
  static Bins of_quantiles(std::vector<double> sample, int32_t count = 10);

  const std::vector<double>& edges() const { return edges_; }
  size_t size() const { return edges_.size() + 2; }
  // NaN is missing.
  size_t find(double value) const;
  // "< 10", "10 to 20", ">= 20", "missing".
  std::string label(size_t bin) const;

  // The values in each bin.
  std::vector<int64_t> histogram(std::span<const double> values) const;

 private:
  std::vector<double> edges_;
};

constexpr double kDefaultPsiFloor = 0.0001;

// The population stability index of two histograms: the sum of (actual - expected) *
// ln(actual / expected) over their shares. A share below `floor` counts as that; with a floor of 0,
// a bin that is empty on either side is skipped. NaN if either histogram is empty.
double psi(std::span<const int64_t> expected, std::span<const int64_t> actual,
           double floor = kDefaultPsiFloor);

// "stable" under 0.10, "action" over 0.25, and "watch" between. Empty for NaN.
std::string_view psi_verdict(double index);

}  // namespace tael
