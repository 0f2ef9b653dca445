#pragma once

#include <cstdint>
#include <span>
#include <utility>
#include <vector>

#include "ir/forest.h"

namespace tael::tree_shap {

// That a condition holds, or that it does not.
struct Literal {
  int32_t code = 0;

  static Literal of(int32_t condition, bool negated) { return {2 * condition + negated}; }
  int32_t condition() const { return code >> 1; }
  bool negated() const { return (code & 1) != 0; }
  bool holds(const uint8_t* truths) const { return (truths[code >> 1] ^ (code & 1)) != 0; }
};

// Everything that a forest asks about a row: its distinct splits, and conjunctions of them.
class Conditions {
 public:
  // The forest must outlive this.
  explicit Conditions(const Forest& forest);

  int32_t size() const { return static_cast<int32_t>(splits_.size() + conjunctions_.size()); }

  // That the split at this index of Forest::nodes sends a row this way.
  Literal goes(int32_t node, bool left) const { return Literal::of(split_of_node_[node], !left); }
  Literal add_conjunction(Literal a, Literal b);

  // Writes 0 or 1 for each condition.
  void evaluate(std::span<const double> row, uint8_t* truths) const;

 private:
  const Forest& forest_;
  std::vector<TreeNode> splits_;
  // The splits of a run differ only in their thresholds, which ascend, so one search settles all.
  std::vector<int32_t> run_ends_;
  std::vector<int32_t> split_of_node_;
  std::vector<std::pair<Literal, Literal>> conjunctions_;
};

}  // namespace tael::tree_shap
