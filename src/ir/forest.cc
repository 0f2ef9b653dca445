#include "ir/forest.h"

#include <algorithm>
#include <cmath>
#include <span>

#include "ir/dtype.h"

namespace tael {
namespace {

bool within(int64_t first, int64_t count, size_t size) {
  return first >= 0 && count >= 0 && first + count <= static_cast<int64_t>(size);
}

void validate_split(const Forest& forest, const TreeNode& split) {
  check_model(within(split.feature, 1, forest.feature_count),
              "a split reads feature {}, but there are {}", split.feature, forest.feature_count);
  if (split.kind == NodeKind::Threshold) return;
  check_model(split.kind == NodeKind::Members, "a split is of an unknown kind");
  check_model(within(split.first, split.count, forest.members.size()),
              "a split's categories are out of range");
  const auto members = std::span(forest.members).subspan(split.first, split.count);
  check_model(std::ranges::is_sorted(members) &&
                  std::ranges::none_of(members, [](double x) { return std::isnan(x); }),
              "a split's categories are not in order");
}

void validate_tree(const Forest& forest, size_t index, std::vector<bool>& has_parent) {
  const Tree& tree = forest.trees[index];
  const int32_t end = forest.end_of_tree(index);
  check_model(tree.root < end && end <= std::ssize(forest.nodes), "it has no nodes");
  for (int32_t at = tree.root; at < end; ++at) {
    const TreeNode& node = forest.nodes[at];
    check_model(at == tree.root || has_parent[at], "no split leads to node {}", at - tree.root);
    if (node.kind == NodeKind::Leaf) {
      check_model(within(node.first, 1, forest.leaves.size()), "a leaf has no value");
      continue;
    }
    validate_split(forest, node);
    for (const int32_t child : {node.left, node.right}) {
      check_model(child > at && child < end && !has_parent[child],
                  "the children of node {} do not form a tree", at - tree.root);
      has_parent[child] = true;
    }
  }
}

void validate_leaves(const Forest& forest) {
  check_model(forest.leaf_values.size() == forest.leaves.size() * forest.leaf_width,
              "the forest has {} leaves but {} leaf values", forest.leaves.size(),
              forest.leaf_values.size());
  for (const Leaf& leaf : forest.leaves) {
    check_model(!leaf.linear || (forest.leaf_width == 1 && within(leaf.first_term, leaf.term_count,
                                                                  forest.linear_terms.size())),
                "a linear leaf's terms are out of range");
  }
  for (const LinearTerm& term : forest.linear_terms) {
    check_model(within(term.feature, 1, forest.feature_count),
                "a linear leaf reads feature {}, but there are {}", term.feature,
                forest.feature_count);
  }
}

}  // namespace

void validate(const Forest& forest) {
  check_model(forest.feature_count > 0 && forest.leaf_width > 0 && !forest.initial.empty(),
              "a forest needs at least one feature and one output");
  check_model(is_float(forest.sum_type) && forest.aggregate <= Aggregate::Max &&
                  forest.category_rule <= CategoryRule::TruncateNonNegative &&
                  forest.zero_band >= 0,
              "the forest's settings are out of range");
  for (size_t index = 0; index < forest.trees.size(); ++index) {
    const int32_t output = forest.trees[index].output;
    check_model(within(output, forest.leaf_width, forest.initial.size()),
                "tree {}: it adds to output {}, but there are {}", index, output,
                forest.initial.size());
  }
  if (forest.read_whole) return;

  check_model(forest.nodes.size() <= INT32_MAX &&
                  (forest.trees.empty() ? forest.nodes.empty() : forest.trees[0].root == 0),
              "the forest has nodes outside its trees");
  validate_leaves(forest);
  std::vector<bool> has_parent(forest.nodes.size());
  for (size_t index = 0; index < forest.trees.size(); ++index) {
    at_place(fmt::format("tree {}", index), [&] { validate_tree(forest, index, has_parent); });
  }
}

const std::shared_ptr<const Forest>& whole_forest(const std::shared_ptr<const Forest>& forest) {
  return forest->read_whole ? forest->read_whole() : forest;
}

std::vector<int32_t> tree_depths(const Forest& forest) {
  std::vector<int32_t> height(forest.nodes.size());
  for (size_t at = forest.nodes.size(); at-- > 0;) {
    const TreeNode& node = forest.nodes[at];
    if (node.kind != NodeKind::Leaf)
      height[at] = 1 + std::max(height[node.left], height[node.right]);
  }
  std::vector<int32_t> depths;
  depths.reserve(forest.trees.size());
  for (const Tree& tree : forest.trees) depths.push_back(height[tree.root]);
  return depths;
}

}  // namespace tael
