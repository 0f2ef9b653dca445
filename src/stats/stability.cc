#include "stats/stability.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/core.h>

namespace tael {
namespace {

// With as few digits as tell it from its neighbours.
std::string show_edge(const std::vector<double>& edges, size_t i) {
  const auto shown = [&](size_t edge, int digits) {
    const double size = std::abs(edges[edge]);
    const int whole = size >= 1 && size < 1e15 ? static_cast<int>(std::log10(size)) + 1 : 0;
    return fmt::format("{:.{}g}", edges[edge], std::max(digits, whole));
  };
  // An edge that has few digits is shown whole, as rounding would move the cases that lie on it.
  if (std::string exact = fmt::format("{}", edges[i]); exact.size() <= 7) return exact;
  int digits = 3;
  while (digits < 17 && ((i > 0 && shown(i - 1, digits) == shown(i, digits)) ||
                         (i + 1 < edges.size() && shown(i + 1, digits) == shown(i, digits)))) {
    ++digits;
  }
  return shown(i, digits);
}

}  // namespace

Bins Bins::of_quantiles(std::vector<double> sample, int32_t count) {
  std::erase_if(sample, [](double value) { return std::isnan(value); });
  std::ranges::sort(sample);
  std::vector<double> edges;
  for (int32_t bin = 1; bin < count && !sample.empty(); ++bin) {
    const double floor = edges.empty() ? sample.front() : edges.back();
    auto edge = sample.begin() + sample.size() * bin / count;
    if (*edge < floor) continue;
    if (*edge == floor) edge = std::ranges::upper_bound(sample, floor);
    if (edge != sample.end() && std::isfinite(*edge)) edges.push_back(*edge);
  }
  return Bins(std::move(edges));
}

size_t Bins::find(double value) const {
  return std::isnan(value) ? size() - 1 : std::ranges::upper_bound(edges_, value) - edges_.begin();
}

std::string Bins::label(size_t bin) const {
  if (bin == size() - 1) return "missing";
  if (edges_.empty()) return "any";
  if (bin == 0) return "< " + show_edge(edges_, 0);
  if (bin == edges_.size()) return ">= " + show_edge(edges_, bin - 1);
  return show_edge(edges_, bin - 1) + " to " + show_edge(edges_, bin);
}

std::vector<int64_t> Bins::histogram(std::span<const double> values) const {
  std::vector<int64_t> counts(size());
  for (const double value : values) ++counts[find(value)];
  return counts;
}

double psi(std::span<const int64_t> expected, std::span<const int64_t> actual, double floor) {
  const auto total = [](std::span<const int64_t> counts) {
    return static_cast<double>(std::accumulate(counts.begin(), counts.end(), int64_t{0}));
  };
  const double expected_total = total(expected);
  const double actual_total = total(actual);
  if (expected_total == 0 || actual_total == 0) return NAN;
  double index = 0;
  for (size_t bin = 0; bin < expected.size(); ++bin) {
    const double before = std::max(expected[bin] / expected_total, floor);
    const double now = std::max(actual[bin] / actual_total, floor);
    if (before > 0 && now > 0) index += (now - before) * std::log(now / before);
  }
  return index;
}

std::string_view psi_verdict(double index) {
  if (std::isnan(index)) return {};
  return index < 0.10 ? "stable" : index > 0.25 ? "action" : "watch";
}

}  // namespace tael
