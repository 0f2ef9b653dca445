#include "explain/trees/conditions.h"

#include <algorithm>
#include <cmath>
#include <tuple>

#include "ops/forest.h"

namespace tael::tree_shap {
namespace {

auto run_of(const TreeNode& split) {
  const bool members = split.kind == NodeKind::Members;
  return std::tuple(split.feature, split.kind, split.missing_goes_left, split.zero_is_missing,
                    members ? split.first : 0, members ? split.count : 0);
}

// A NaN threshold sends nothing left, so it comes first.
auto place_of(const TreeNode& split) {
  const bool ordered = split.kind == NodeKind::Threshold && !std::isnan(split.threshold);
  return std::tuple(run_of(split), ordered, ordered ? split.threshold : 0);
}

}  // namespace

Conditions::Conditions(const Forest& forest)
    : forest_(forest), split_of_node_(forest.nodes.size()) {
  std::vector<int32_t> nodes;
  for (int32_t node = 0; node < std::ssize(forest.nodes); ++node) {
    if (forest.nodes[node].kind != NodeKind::Leaf) nodes.push_back(node);
  }
  std::ranges::sort(nodes, {}, [&](int32_t node) { return place_of(forest.nodes[node]); });
  for (const int32_t node : nodes) {
    const TreeNode& split = forest.nodes[node];
    if (splits_.empty() || run_of(split) != run_of(splits_.back())) run_ends_.emplace_back();
    if (splits_.empty() || place_of(split) != place_of(splits_.back())) splits_.push_back(split);
    run_ends_.back() = size();
    split_of_node_[node] = size() - 1;
  }
}

Literal Conditions::add_conjunction(Literal a, Literal b) {
  conjunctions_.emplace_back(a, b);
  return Literal::of(size() - 1, false);
}

void Conditions::evaluate(std::span<const double> row, uint8_t* truths) const {
  uint8_t* next = truths;
  auto first = splits_.begin();
  for (const int32_t run_end : run_ends_) {
    const auto last = splits_.begin() + run_end;
    const double x = row[first->feature];
    const auto first_left = std::partition_point(
        first, last, [&](const TreeNode& split) { return !goes_left(forest_, split, x); });
    next = std::fill_n(std::fill_n(next, first_left - first, 0), last - first_left, 1);
    first = last;
  }
  for (const auto& [a, b] : conjunctions_) *next++ = int{a.holds(truths)} & int{b.holds(truths)};
}

}  // namespace tael::tree_shap
