#include "backends/cpu/forest/scales.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "base/arithmetic.h"
#include "ir/dtype.h"

namespace tael::cpu::forest {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

// The largest X that is at most `value`. Comparing an X with it or with `value` is the same.
template <class X>
X round_down(double value) {
  constexpr X kLargest = std::numeric_limits<X>::max();
  if (std::isinf(value)) return static_cast<X>(value);
  if (value < -kLargest) return static_cast<X>(-kInfinity);
  const X nearest = static_cast<X>(std::min<double>(value, kLargest));
  return nearest > value ? std::nextafter(nearest, static_cast<X>(-kInfinity)) : nearest;
}

// The threshold that treats values as `threshold` does once those in the band are read as 0.
double outside_band(double threshold, double band) {
  if (threshold < -band || threshold >= band || std::isnan(threshold)) return threshold;
  if (threshold >= 0) return band;
  return std::isinf(band) ? std::nan("") : std::nextafter(-band, -kInfinity);
}

struct Cut {
  uint32_t scale_key;  // Twice the feature, plus one if zero is missing.
  int32_t id;
  double threshold;
};

// Numbers the distinct cuts. Most are repeats, so this leaves little to sort.
class CutSet {
 public:
  int32_t add(uint32_t scale_key, double threshold) {
    if (cuts_.size() * 2 >= slots_.size()) grow();
    int32_t& id = slot_of(scale_key, threshold);
    if (id < 0) {
      id = static_cast<int32_t>(cuts_.size());
      cuts_.push_back({scale_key, id, threshold});
    }
    return id;
  }

  std::vector<Cut> sorted() && {
    std::sort(cuts_.begin(), cuts_.end(), [](const Cut& a, const Cut& b) {
      return a.scale_key != b.scale_key ? a.scale_key < b.scale_key : a.threshold < b.threshold;
    });
    return std::move(cuts_);
  }

 private:
  int32_t& slot_of(uint32_t scale_key, double threshold) {
    constexpr uint64_t kGolden = 0x9E3779B97F4A7C15;
    const uint64_t hash = (std::bit_cast<uint64_t>(threshold) + scale_key * kGolden) * kGolden;
    for (size_t at = hash >> std::countl_zero(slots_.size() - 1);; ++at) {
      int32_t& id = slots_[at & (slots_.size() - 1)];
      if (id < 0 || (cuts_[id].scale_key == scale_key && cuts_[id].threshold == threshold))
        return id;
    }
  }

  void grow() {
    slots_.assign(std::max<size_t>(1024, slots_.size() * 4), -1);
    for (const Cut& cut : cuts_) slot_of(cut.scale_key, cut.threshold) = cut.id;
  }

  std::vector<Cut> cuts_;
  std::vector<int32_t> slots_;
};

// Appends the search tree of ascending cuts, and returns its number of levels.
template <class X>
int32_t append_search_tree(std::span<const Cut> cuts, std::vector<X>& pivots) {
  const auto count = static_cast<int64_t>(cuts.size());
  int64_t capacity = Scale::kFanOut;
  while (capacity <= count) capacity *= Scale::kFanOut;

  int32_t levels = 0;
  for (int64_t stride = capacity / Scale::kFanOut; stride > 0; stride /= Scale::kFanOut, ++levels) {
    const int64_t size = stride > 1 ? capacity / stride : round_up(count + 1, Scale::kFanOut);
    for (int64_t last = stride - 1; last < size * stride; last += stride)
      pivots.push_back(static_cast<X>(last < count ? cuts[last].threshold : kInfinity));
  }
  return levels;
}

// Leaves each Threshold node's Cut::id in the column of its test, until the columns are known.
template <class X>
std::vector<Cut> collect_cuts(const Forest& forest, std::span<Test> tests) {
  CutSet cuts;
  for (size_t index = 0; index < forest.nodes.size(); ++index) {
    const TreeNode& node = forest.nodes[index];
    if (node.kind != NodeKind::Threshold) continue;
    const double threshold = outside_band(node.threshold, forest.zero_band);
    // A NaN threshold sends all right, which is an infinite one with the children swapped.
    tests[index].swapped = std::isnan(threshold);
    const double rounded = tests[index].swapped ? kInfinity : round_down<X>(threshold);
    const uint32_t scale_key = 2 * static_cast<uint32_t>(node.feature) + node.zero_is_missing;
    tests[index].column = cuts.add(scale_key, rounded + 0.0);  // Adding turns -0 into 0.
  }
  return std::move(cuts).sorted();
}

template <class X>
Scales make_scales_of(const Forest& forest, std::span<Test> tests) {
  const std::vector<Cut> cuts = collect_cuts<X>(forest, tests);
  std::vector<Test> test_of_cut(cuts.size());
  std::vector<X> pivots;
  Scales made{.feature_count = forest.feature_count};

  for (auto first = cuts.begin(); first != cuts.end();) {
    const uint32_t key = first->scale_key;
    const std::span own(first, std::find_if(first, cuts.end(),
                                            [&](const Cut& cut) { return cut.scale_key != key; }));
    Scale scale{.feature = static_cast<int32_t>(key / 2),
                .first_column = made.column_count,
                .windows = static_cast<int32_t>(ceil_div(std::ssize(own), Scale::kWindow)),
                .first_pivot = std::ssize(pivots),
                .missing_band = key % 2 == 1 ? round_down<X>(forest.zero_band) : -1};
    scale.levels = append_search_tree(own, pivots);
    for (uint32_t rank = 0; rank < own.size(); ++rank) {
      test_of_cut[own[rank].id] = {.column = scale.first_column + 2 * (rank / Scale::kWindow),
                                   .limit = static_cast<Code>(kLowestCode + rank % Scale::kWindow)};
    }
    made.column_count += 2 * scale.windows;
    made.scales.push_back(scale);
    first += std::ssize(own);
  }

  for (size_t index = 0; index < forest.nodes.size(); ++index) {
    const TreeNode& node = forest.nodes[index];
    if (node.kind != NodeKind::Threshold) continue;
    Test& test = tests[index];
    const Test& shared = test_of_cut[test.column];
    test.mask = shared.mask;
    test.limit = shared.limit;
    test.column = shared.column + (node.missing_goes_left == test.swapped ? 1 : 0);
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
