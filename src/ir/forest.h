#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "base/buffer.h"
#include "tael/tensor.h"

namespace tael {

// Engine files store the numbers of the enums on this page.
enum class NodeKind : uint8_t {
  Leaf,
  Threshold,  // Left if x <= threshold, compared as float64. A NaN threshold sends all right.
  Members,    // Left if x's category is among the node's members.
};

// How a value becomes the category that a Members node looks for.
enum class CategoryRule : uint8_t {
  Exact,                // The value itself.
  Truncate,             // Toward zero, so -0.5 is category 0.
  TruncateNonNegative,  // Toward zero, but a negative value is in no set.
};

enum class Aggregate : uint8_t { Sum, Min, Max };

struct TreeNode {
  NodeKind kind = NodeKind::Leaf;
  bool missing_goes_left = false;  // NaN is always missing.
  bool zero_is_missing = false;    // Threshold nodes only.
  int32_t feature = 0;

  // Indexes into Forest::nodes, within the same tree and after this node.
  int32_t left = 0;
  int32_t right = 0;

  // Members: a range of Forest::members. Leaf: `first` indexes Forest::leaves.
  int32_t first = 0;
  int32_t count = 0;

  double threshold = 0;
  double cover = 0;  // The training weight that reached this node, or 0 if the file has none.
};

struct Leaf {
  int32_t number = 0;  // What the training library calls this leaf within its tree.

  // A linear leaf is intercept + coefficient * x for each of its range of Forest::linear_terms, in
  // order and in float64, unfused. If any of those features is NaN, the leaf's plain value counts.
  bool linear = false;
  int32_t first_term = 0;
  int32_t term_count = 0;
  double intercept = 0;
};

struct LinearTerm {
  int32_t feature = 0;
  double coefficient = 0;
};

struct Tree {
  int32_t root = 0;    // Its nodes run from here to the next tree's root.
  int32_t output = 0;  // The first of the Forest::leaf_width outputs that it adds to.
};

// Decision trees in one form for every library. ops/forest.cc is the statement of what it means.
struct Forest {
  int32_t feature_count = 0;
  int32_t leaf_width = 1;  // Values in each leaf.

  // Each output starts at its initial value, and takes the trees' leaves in order, in sum_type
  // (F32 or F64). Under Min and Max the initial value is added to the extreme leaf afterwards.
  DType sum_type = DType::F32;
  Aggregate aggregate = Aggregate::Sum;
  std::vector<double> initial;

  double zero_band = 0;  // An input no larger than this in size is read as 0, before anything else.
  CategoryRule category_rule = CategoryRule::Exact;

  std::vector<Tree> trees;
  std::vector<TreeNode> nodes;
  std::vector<double> members;  // Each node's range ascends.
  std::vector<Leaf> leaves;
  std::vector<double> leaf_values;  // leaf_width for each leaf, exactly representable in sum_type.
  std::vector<LinearTerm> linear_terms;

  // The CPU's layout of the forest, which an engine file keeps as a cache. May be empty.
  Buffer packed;

  // Set in an *outline*, whose lists after `trees` are still in its engine file: most callers need
  // only `packed`. It reads and validates the whole forest, once.
  std::function<const std::shared_ptr<const Forest>&()> read_whole;

  int32_t output_count() const { return static_cast<int32_t>(initial.size()); }
  // One past the last node of a tree.
  int32_t end_of_tree(size_t tree) const {
    return tree + 1 < trees.size() ? trees[tree + 1].root : static_cast<int32_t>(nodes.size());
  }
};

// Throws InvalidModel unless every index is in range and the nodes of each tree form one tree. Of
// an outline, it checks what is there.
void validate(const Forest& forest);

// The forest itself, unless it is an outline.
const std::shared_ptr<const Forest>& whole_forest(const std::shared_ptr<const Forest>& forest);

// Splits on the longest path of each tree. The forest must be valid.
std::vector<int32_t> tree_depths(const Forest& forest);

}  // namespace tael
