#include "backends/cpu/forest/scales.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cpu/forest/radix_sort.h"
#include "base/arithmetic.h"
#include "ir/dtype.h"

namespace tael::cpu::forest {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

template <class X>
using Bits = std::conditional_t<sizeof(X) == 4, uint32_t, uint64_t>;

// The largest X that is at most `value`. Comparing an X with it or with `value` is the same.
template <class X>
X round_down(double value) {
  constexpr X kLargest = std::numeric_limits<X>::max();
  if (std::isinf(value)) return static_cast<X>(value);
  if (value < -kLargest) return static_cast<X>(-kInfinity);
  const X nearest = static_cast<X>(std::min<double>(value, kLargest));
  const Bits<X> step_down = std::signbit(nearest) ? 1 : -1;
  return std::bit_cast<X>(std::bit_cast<Bits<X>>(nearest) + step_down * (nearest > value));
}

// Ascends as the value does.
uint64_t ordered_bits(double value) {
  return std::bit_cast<uint64_t>(value) ^ (std::signbit(value) ? ~uint64_t{0} : uint64_t{1} << 63);
}

// The threshold that treats values as `threshold` does once those in the band are read as 0.
double outside_band(double threshold, double band) {
  if (threshold < -band || threshold >= band || std::isnan(threshold)) return threshold;
  if (threshold >= 0) return band;
  return std::isinf(band) ? std::nan("") : std::nextafter(-band, -kInfinity);
}

// A Threshold node.
struct Cut {
  double threshold;
  uint32_t scale_key;  // Twice the feature, plus one if zero is missing.
  int32_t node;
};

// Sorted by scale and then threshold. Sets all of each test but its window and limit.
std::vector<Cut> sorted_cuts(const Forest& forest, std::span<Test> tests) {
  std::vector<Cut> cuts;
  cuts.reserve(forest.nodes.size() / 2);
  for (int32_t index = 0; index < std::ssize(forest.nodes); ++index) {
    const TreeNode& node = forest.nodes[index];
    if (node.kind != NodeKind::Threshold) continue;
    const double threshold = outside_band(node.threshold, forest.zero_band);
    // A NaN threshold sends all right, which is an infinite one with the children swapped.
    const bool swapped = std::isnan(threshold);
    tests[index] = {.column = node.missing_goes_left == swapped ? 1U : 0U, .swapped = swapped};
    cuts.push_back({swapped ? kInfinity : threshold,
                    2 * static_cast<uint32_t>(node.feature) + node.zero_is_missing, index});
  }
  std::vector<Cut> spare;
  radix_sort(cuts, spare, [](const Cut& cut) { return ordered_bits(cut.threshold); });
  radix_sort(cuts, spare, [](const Cut& cut) { return cut.scale_key; });
  return cuts;
}

int32_t window_count(const Thresholds& thresholds) {
  return static_cast<int32_t>(ceil_div(std::ssize(thresholds.values), Scale::kWindow));
}

// Appends the search tree of ascending thresholds, and returns its number of levels. Rounding may
// make neighbours equal, which changes no comparison with a rank.
template <class X>
int32_t append_search_tree(std::span<const double> thresholds, std::vector<X>& pivots) {
  const int64_t count = std::ssize(thresholds);
  int64_t capacity = Scale::kFanOut;
  while (capacity <= count) capacity *= Scale::kFanOut;

  int32_t levels = 0;
  for (int64_t stride = capacity / Scale::kFanOut; stride > 0; stride /= Scale::kFanOut, ++levels) {
    const int64_t size = stride > 1 ? capacity / stride : round_up(count + 1, Scale::kFanOut);
    for (int64_t last = stride - 1; last < size * stride; last += stride)
      pivots.push_back(last < count ? round_down<X>(thresholds[last]) : static_cast<X>(kInfinity));
  }
  return levels;
}

template <class X>
Scales make_scales_of(const Forest& forest, std::span<const Thresholds> all) {
  Scales made{.feature_count = forest.feature_count};
  std::vector<X> pivots;
  uint32_t column = 0;
  for (const Thresholds& each : all) {
    Scale scale{.feature = each.feature,
                .first_column = column,
                .windows = window_count(each),
                .first_pivot = std::ssize(pivots),
                .missing_band = each.zero_is_missing ? round_down<X>(forest.zero_band) : -1};
    scale.levels = append_search_tree<X>(each.values, pivots);
    column += 2 * scale.windows;
    made.scales.push_back(scale);
  }
  std::ranges::stable_sort(made.scales, {}, &Scale::levels);
  made.pivots = Buffer::copy_of(std::as_bytes(std::span(pivots)));
  return made;
}

}  // namespace

std::vector<Thresholds> find_thresholds(const Forest& forest, std::span<Test> tests) {
  const std::vector<Cut> cuts = sorted_cuts(forest, tests);
  std::vector<Thresholds> all;
  std::vector<double> distinct;
  uint32_t column = 0;
  for (auto cut = cuts.begin(); cut != cuts.end();) {
    const uint32_t key = cut->scale_key;
    distinct.assign(1, cut->threshold);
    for (; cut != cuts.end() && cut->scale_key == key; ++cut) {
      if (cut->threshold != distinct.back()) distinct.push_back(cut->threshold);
      const auto rank = static_cast<uint32_t>(distinct.size() - 1);
      tests[cut->node].column += column + 2 * (rank / Scale::kWindow);
      tests[cut->node].limit = static_cast<Code>(kLowestCode + rank % Scale::kWindow);
    }
    all.push_back({static_cast<int32_t>(key / 2), key % 2 == 1, PackedArray<double>(distinct)});
    column += 2 * window_count(all.back());
  }
  return all;
}

int64_t column_count(std::span<const Thresholds> all) {
  int64_t windows = 0;
  for (const Thresholds& each : all) windows += window_count(each);
  return 2 * windows;
}

Scales make_scales(const Forest& forest, std::span<const Thresholds> all, DType input_type) {
  return visit_float(input_type, [&]<class X>(X) { return make_scales_of<X>(forest, all); });
}

}  // namespace tael::cpu::forest
