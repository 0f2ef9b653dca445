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
template <class X>
Bits<X> ordered_bits(X value) {
  constexpr Bits<X> kSign = ~(~Bits<X>{0} >> 1);
  const auto bits = std::bit_cast<Bits<X>>(value);
  return bits ^ (std::signbit(value) ? ~Bits<X>{0} : kSign);
}

// The threshold that treats values as `threshold` does once those in the band are read as 0.
double outside_band(double threshold, double band) {
  if (threshold < -band || threshold >= band || std::isnan(threshold)) return threshold;
  if (threshold >= 0) return band;
  return std::isinf(band) ? std::nan("") : std::nextafter(-band, -kInfinity);
}

// A Threshold node.
template <class X>
struct Cut {
  X threshold;
  uint32_t scale_key;  // Twice the feature, plus one if zero is missing.
  int32_t node;
};

// Sorted by scale and then threshold. Sets all of each test but its window and limit.
template <class X>
std::vector<Cut<X>> sorted_cuts(const Forest& forest, std::span<Test> tests) {
  std::vector<Cut<X>> cuts;
  cuts.reserve(forest.nodes.size() / 2);
  for (int32_t index = 0; index < std::ssize(forest.nodes); ++index) {
    const TreeNode& node = forest.nodes[index];
    if (node.kind != NodeKind::Threshold) continue;
    const double threshold = outside_band(node.threshold, forest.zero_band);
    // A NaN threshold sends all right, which is an infinite one with the children swapped.
    const bool swapped = std::isnan(threshold);
    tests[index] = {.column = node.missing_goes_left == swapped ? 1U : 0U, .swapped = swapped};
    cuts.push_back({round_down<X>(swapped ? kInfinity : threshold),
                    2 * static_cast<uint32_t>(node.feature) + node.zero_is_missing, index});
  }
  std::vector<Cut<X>> spare;
  radix_sort(cuts, spare, [](const Cut<X>& cut) { return ordered_bits(cut.threshold); });
  radix_sort(cuts, spare, [](const Cut<X>& cut) { return cut.scale_key; });
  return cuts;
}

// Appends the search tree of ascending thresholds, and returns its number of levels.
template <class X>
int32_t append_search_tree(std::span<const X> thresholds, std::vector<X>& pivots) {
  const int64_t count = std::ssize(thresholds);
  int64_t capacity = Scale::kFanOut;
  while (capacity <= count) capacity *= Scale::kFanOut;

  int32_t levels = 0;
  for (int64_t stride = capacity / Scale::kFanOut; stride > 0; stride /= Scale::kFanOut, ++levels) {
    const int64_t size = stride > 1 ? capacity / stride : round_up(count + 1, Scale::kFanOut);
    for (int64_t last = stride - 1; last < size * stride; last += stride)
      pivots.push_back(last < count ? thresholds[last] : static_cast<X>(kInfinity));
  }
  return levels;
}

template <class X>
Scales make_scales_of(const Forest& forest, std::span<Test> tests) {
  const std::vector<Cut<X>> cuts = sorted_cuts<X>(forest, tests);
  Scales made{.feature_count = forest.feature_count};
  std::vector<X> pivots;
  std::vector<X> distinct;

  for (auto cut = cuts.begin(); cut != cuts.end();) {
    const uint32_t key = cut->scale_key;
    distinct.assign(1, cut->threshold);
    for (; cut != cuts.end() && cut->scale_key == key; ++cut) {
      if (cut->threshold != distinct.back()) distinct.push_back(cut->threshold);
      const auto rank = static_cast<uint32_t>(distinct.size() - 1);
      tests[cut->node].column += made.column_count + 2 * (rank / Scale::kWindow);
      tests[cut->node].limit = static_cast<Code>(kLowestCode + rank % Scale::kWindow);
    }
    Scale scale{.feature = static_cast<int32_t>(key / 2),
                .first_column = made.column_count,
                .windows = static_cast<int32_t>(ceil_div(std::ssize(distinct), Scale::kWindow)),
                .first_pivot = std::ssize(pivots),
                .missing_band = key % 2 == 1 ? round_down<X>(forest.zero_band) : -1};
    scale.levels = append_search_tree<X>(distinct, pivots);
    made.column_count += 2 * scale.windows;
    made.scales.push_back(scale);
  }

  std::ranges::stable_sort(made.scales, {}, &Scale::levels);
  made.pivots = Buffer::copy_of(std::as_bytes(std::span(pivots)));
  return made;
}

}  // namespace

Scales make_scales(const Forest& forest, DType input_type, std::span<Test> tests) {
  return visit_float(input_type, [&]<class X>(X) { return make_scales_of<X>(forest, tests); });
}

}  // namespace tael::cpu::forest
