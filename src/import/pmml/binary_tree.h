#pragma once

#include "import/pmml/predicates.h"

// A node of a PMML tree has any number of children, each with any predicate, and a row takes the
// first whose predicate is true. A forest has only two-way splits on one feature. This turns the
// first into the second.

namespace tael::pmml {

class BinaryTree {
 public:
  // As a leaf's number: the tree gives no result.
  static constexpr int32_t kNoResult = -1;

  // A node comes after its children. A leaf may be the child of several splits.
  struct Node {
    std::optional<int32_t> leaf;  // The caller's number for it. A split has none.

    Scalar subject{};
    double threshold = 0;
    std::vector<double> members;  // If there are any, they go left, in place of the threshold.
    bool missing_goes_left = false;
    int32_t left = 0;
    int32_t right = 0;
  };

  struct Branch {
    Predicate predicate;
    int32_t node = 0;
  };

  // These return the place of the node that they add.
  int32_t add_leaf(int32_t number);
  // A row goes to the first branch whose predicate is true, or else to `otherwise`. With
  // `if_unknown`, it goes there at the first that is unknown. Only leaves may be used again later.
  int32_t add_choice(std::vector<Branch> branches, std::optional<int32_t> if_unknown,
                     int32_t otherwise, ScalarGraph& graph);

  std::vector<Node> nodes;
  int32_t root = 0;
};

// A tree, with `width` values for each of its leaves' numbers.
struct ValuedTree {
  BinaryTree tree;
  std::vector<double> values;
};

// The sums of the trees' leaves, which are missing where any tree gives no result.
Scalars sum_trees(std::vector<ValuedTree> trees, int32_t width, ScalarGraph& graph);

// The same as a scorecard's forest has it, with leaves of NaN. Only the method "points" can explain
// such a forest, so this is sum_trees() unless each tree reads one scalar.
Scalar sum_points(std::vector<ValuedTree> trees, ScalarGraph& graph);

// The number of the leaf that a row reaches, or missing. The numbers are below `count`.
Scalar leaf_reached(BinaryTree tree, size_t count, ScalarGraph& graph);

}  // namespace tael::pmml
