#pragma once

#include <vector>

#include "explain/trees/group_background.h"

namespace tael::tree_shap {

// Solves paths against a reference group, 64 of its rows at a time.
//
// Against one row, a leaf pays when the players that only the explained row satisfies have all
// joined, and none of those that only the other satisfies has. A row that fails a demand which the
// explained row fails too adds nothing, and for most deep leaves that is every row. So a first
// pass, with no branch on the data, lists the words in which some row is left.
class GroupSolver final : public PathSolver {
 public:
  GroupSolver(const GroupBackground& group, const PathList& paths, int32_t players);

  PathScratch make_scratch() const override;
  void add_values(const uint8_t* truths, PathScratch& scratch, double* sums) const override;

 private:
  struct Leaf {
    double value;
    size_t first_demand;
    int32_t width;
    int32_t first_sum;  // Of its output.
  };
  struct Encounter;

  // The leaf has fewer than 2^kCountBits demands.
  template <int kCountBits>
  void add_values_against(const Encounter& encounter, const uint8_t* truths, PathScratch& scratch,
                          double* sums) const;
  double weight(size_t before, size_t after) const { return weights_[before * widest_ + after]; }

  const GroupBackground& group_;
  int32_t widest_;
  std::vector<double> weights_;  // order_weight, over the number of rows.
  std::vector<Leaf> leaves_;
  std::vector<Literal> literals_;  // By demand.
  std::vector<int32_t> players_;
};

}  // namespace tael::tree_shap
