// From binary trees to a forest.
//
// Under most strategies a tree gives no result for a row that lacks a value on its path. Written
// plainly, that doubles every split. So each tree is written without its leaves of no result, and
// further trees, which keep only what leads to those leaves, find the rows that have none. These
// are mostly small: where a missing value is sure to leave some tree with no result, one test of it
// serves the whole forest.

#include <algorithm>
#include <numeric>

#include "import/ensemble/trees.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/binary_tree.h"

namespace tael::pmml {
namespace {

using SplitOrLeaf = BinaryTree::Node;

bool has_no_result(const SplitOrLeaf& node) { return node.leaf == BinaryTree::kNoResult; }

// The scalars that leave the tree with no result whenever they are missing.
Scalars needed_scalars(const BinaryTree& tree) {
  std::vector<Scalars> needed(tree.nodes.size());
  for (size_t i = 0; i < tree.nodes.size(); ++i) {
    const SplitOrLeaf& node = tree.nodes[i];
    if (node.leaf) continue;
    Scalars& own = needed[i];
    if (has_no_result(tree.nodes[node.left]))
      own = needed[node.right];
    else if (has_no_result(tree.nodes[node.right]))
      own = needed[node.left];
    else
      std::ranges::set_intersection(needed[node.left], needed[node.right], std::back_inserter(own));
    const int32_t if_missing = node.missing_goes_left ? node.left : node.right;
    const auto place = std::ranges::lower_bound(own, node.subject);
    if ((has_no_result(tree.nodes[if_missing]) ||
         std::ranges::binary_search(needed[if_missing], node.subject)) &&
        (place == own.end() || *place != node.subject))
      own.insert(place, node.subject);
  }
  return needed[tree.root];
}

// Replaces each split for which `stand_in` names a child by that child, from the leaves up.
BinaryTree pruned(
    BinaryTree tree,
    FunctionRef<std::optional<int32_t>(const BinaryTree&, const SplitOrLeaf&)> stand_in) {
  std::vector<int32_t> places(tree.nodes.size());
  for (int32_t i = 0; i < std::ssize(tree.nodes); ++i) {
    SplitOrLeaf& node = tree.nodes[i];
    places[i] = i;
    if (node.leaf) continue;
    node.left = places[node.left];
    node.right = places[node.right];
    places[i] = stand_in(tree, node).value_or(i);
  }
  tree.root = places[tree.root];
  return tree;
}

BinaryTree with_results_only(BinaryTree tree) {
  return pruned(std::move(tree), [](const BinaryTree& so_far, const SplitOrLeaf& split) {
    if (has_no_result(so_far.nodes[split.left])) return std::optional(split.right);
    return has_no_result(so_far.nodes[split.right]) ? std::optional(split.left) : std::nullopt;
  });
}

// Only what tells rows with a result from those with none, given that `needed` are present.
BinaryTree with_gaps_only(BinaryTree tree, const std::set<Scalar>& needed) {
  return pruned(std::move(tree), [&](const BinaryTree& so_far, const SplitOrLeaf& split) {
    const SplitOrLeaf& left = so_far.nodes[split.left];
    const SplitOrLeaf& right = so_far.nodes[split.right];
    const bool are_alike = left.leaf && right.leaf && has_no_result(left) == has_no_result(right);
    const bool is_settled =
        split.members.empty() && split.threshold == kInfinity && needed.contains(split.subject);
    return are_alike || is_settled ? std::optional(split.left) : std::nullopt;
  });
}

// Drops the nodes that the root does not lead to, and copies each leaf for each of its uses. The
// root then comes first, as append_tree() expects.
void compact(BinaryTree& tree) {
  std::vector<SplitOrLeaf> kept{std::move(tree.nodes[tree.root])};
  for (size_t i = 0; i < kept.size(); ++i) {
    if (kept[i].leaf) continue;
    for (const auto side : {&SplitOrLeaf::left, &SplitOrLeaf::right}) {
      const int32_t child = std::exchange(kept[i].*side, static_cast<int32_t>(kept.size()));
      kept.push_back(std::move(tree.nodes[child]));
    }
  }
  tree = {std::move(kept), 0};
}

// A leaf of no result holds NaN. A tree with no values has leaves of zero besides, and adds to
// outputs of its own, after the `width` of the others.
void append(const ValuedTree& valued, int32_t width, Forest& forest, int32_t first_output,
            const std::map<Scalar, int32_t>& features) {
  const std::vector<double> gap(width, kMissing);
  const std::vector<double> zeros(width);
  const int32_t output = first_output + (valued.values.empty() ? width : 0);
  append_tree(forest, output, valued.tree.nodes.size(), [&](int32_t i) {
    const SplitOrLeaf& node = valued.tree.nodes[i];
    if (has_no_result(node)) return make_leaf(forest, {.number = INT32_MAX}, gap);
    if (node.leaf) {
      return make_leaf(
          forest, {.number = *node.leaf},
          valued.values.empty()
              ? zeros
              : std::span(valued.values).subspan(size_t{1} * *node.leaf * width, width));
    }
    TreeNode split = node.members.empty()
                         ? TreeNode{.kind = NodeKind::Threshold, .threshold = node.threshold}
                         : make_members_split(forest, node.members);
    split.feature = features.at(node.subject);
    split.missing_goes_left = node.missing_goes_left;
    split.left = node.left;
    split.right = node.right;
    return split;
  });
}

Scalars add_trees(std::vector<ValuedTree> trees, int32_t width, int32_t outputs,
                  ScalarGraph& graph) {
  std::set<Scalar> features;
  for (ValuedTree& valued : trees) {
    compact(valued.tree);
    graph.spend(std::ssize(valued.tree.nodes) * width);
    for (const SplitOrLeaf& node : valued.tree.nodes) {
      if (!node.leaf) features.insert(node.subject);
    }
  }
  const auto shared = std::make_shared<const std::vector<ValuedTree>>(std::move(trees));
  return graph.trees({features.begin(), features.end()}, width, outputs,
                     [shared, width](Forest& forest, int32_t first, const auto& places) {
                       for (const ValuedTree& valued : *shared)
                         append(valued, width, forest, first, places);
                     });
}

}  // namespace

Scalars sum_trees(std::vector<ValuedTree> trees, int32_t width, ScalarGraph& graph) {
  std::set<Scalar> needed;
  for (const ValuedTree& valued : trees) {
    const Scalars own = needed_scalars(valued.tree);
    needed.insert(own.begin(), own.end());
  }
  std::vector<ValuedTree> gaps;
  for (const Scalar subject : needed) {
    BinaryTree& stump = gaps.emplace_back().tree;
    stump.nodes = {{.leaf = 0},
                   {.leaf = BinaryTree::kNoResult},
                   {.subject = subject, .threshold = kInfinity, .left = 0, .right = 1}};
    stump.root = 2;
  }
  for (ValuedTree& valued : trees) {
    if (std::ranges::none_of(valued.tree.nodes, has_no_result)) continue;
    BinaryTree gap = with_gaps_only(valued.tree, needed);
    if (const SplitOrLeaf& root = gap.nodes[gap.root]; !root.leaf || has_no_result(root))
      gaps.push_back({std::move(gap)});
    valued.tree = with_results_only(std::move(valued.tree));
  }
  const bool has_gaps = !gaps.empty();
  std::ranges::move(gaps, std::back_inserter(trees));
  Scalars sums = add_trees(std::move(trees), width, has_gaps ? 2 * width : width, graph);
  for (int32_t i = 0; i < width; ++i)
    sums[i] = has_gaps ? missing_with(graph, sums[i], sums[width + i]) : graph.present(sums[i]);
  sums.resize(width);
  return sums;
}

Scalar sum_points(std::vector<ValuedTree> trees, ScalarGraph& graph) {
  const auto reads_one_scalar = [](const ValuedTree& valued) {
    const SplitOrLeaf& root = valued.tree.nodes[valued.tree.root];
    return !root.leaf && std::ranges::all_of(valued.tree.nodes, [&](const SplitOrLeaf& node) {
      return node.leaf || node.subject == root.subject;
    });
  };
  if (!std::ranges::all_of(trees, reads_one_scalar))
    return sum_trees(std::move(trees), 1, graph)[0];
  return add_trees(std::move(trees), 1, 1, graph)[0];
}

Scalar leaf_reached(BinaryTree tree, size_t count, ScalarGraph& graph) {
  std::vector<ValuedTree> one{{std::move(tree), std::vector<double>(std::max<size_t>(count, 1))}};
  std::iota(one[0].values.begin(), one[0].values.end(), 0);
  return add_trees(std::move(one), 1, 1, graph)[0];
}

}  // namespace tael::pmml
