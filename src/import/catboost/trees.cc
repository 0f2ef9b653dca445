#include "import/catboost/trees.h"

#include <bit>
#include <numeric>

#include "import/ensemble/trees.h"

namespace tael::catboost {
namespace {

constexpr size_t kMaxObliviousDepth = 24;

TreeNode split_of(const Element& split, std::span<const TreeNode> splits) {
  const auto index = split["split_index"].number<int32_t>();
  split.check(index >= 0 && index < std::ssize(splits), "split_index is {}, but there are {} tests",
              index, splits.size());
  return splits[index];
}

// The first leaf that is read settles how many outputs there are.
void expect_width(const Element& values, int64_t width, Forest& forest) {
  if (forest.initial.empty()) {
    forest.leaf_width = values.blame([&] { return checked_output_count(width); });
    forest.initial.resize(width);
  }
  values.check(width == forest.leaf_width, "a leaf has {} values, but earlier ones have {}", width,
               forest.leaf_width);
}

// Each level makes one test, which gives one bit of the leaf's number, the root's the highest. The
// nodes are numbered level by level.
void read_oblivious_tree(const Element& tree, std::span<const TreeNode> splits, Forest& forest) {
  std::vector<TreeNode> by_bit;
  for (const Element& split : tree.items_of("splits")) by_bit.push_back(split_of(split, splits));
  tree.check(by_bit.size() <= kMaxObliviousDepth, "the tree is {} deep", by_bit.size());
  const int32_t leaves = 1 << by_bit.size();
  expect_width(tree["leaf_values"], static_cast<int64_t>(tree["leaf_values"].size() / leaves),
               forest);
  const size_t width = forest.leaf_width;
  const auto values = tree["leaf_values"].numbers<double>(leaves * width);
  const std::optional<Element> weights = tree.find("leaf_weights");
  const auto covers = weights ? weights->numbers<double>(leaves) : std::vector<double>(leaves);

  append_tree(forest, 0, 2 * leaves - 1, [&](int32_t i) {
    if (const int32_t leaf = i - (leaves - 1); leaf >= 0) {
      TreeNode node =
          make_leaf(forest, {.number = leaf}, std::span(values).subspan(leaf * width, width));
      node.cover = covers[leaf];
      return node;
    }
    TreeNode node = by_bit[by_bit.size() - std::bit_width(static_cast<uint32_t>(i) + 1)];
    node.left = 2 * i + 1;
    node.right = 2 * i + 2;
    return node;
  });
}

// Leaves are numbered from left to right, as CatBoost numbers them when it loads the file.
void read_nested_tree(const Element& tree, std::span<const TreeNode> splits, Forest& forest) {
  std::vector<Element> nodes{tree};
  std::vector<int32_t> left_children;
  for (size_t i = 0; i < nodes.size(); ++i) {
    const Element node = nodes[i];
    left_children.push_back(static_cast<int32_t>(nodes.size()));
    if (const std::optional<Element> value = node.find("value"))
      expect_width(*value, value->is_list() ? static_cast<int64_t>(value->size()) : 1, forest);
    else
      nodes.insert(nodes.end(), {node["left"], node["right"]});
  }
  int32_t leaves = 0;
  append_tree(forest, 0, nodes.size(), [&](int32_t i) {
    const std::optional<Element> value = nodes[i].find("value");
    if (!value) {
      TreeNode node = split_of(nodes[i]["split"], splits);
      node.left = left_children[i];
      node.right = left_children[i] + 1;
      return node;
    }
    TreeNode node = make_leaf(
        forest, {.number = leaves++},
        value->is_list() ? value->numbers<double>() : std::vector{value->number<double>()});
    if (const auto weight = nodes[i].find("weight")) node.cover = weight->number<double>();
    return node;
  });
}

// The file gives covers only for leaves.
void add_up_covers(Forest& forest) {
  for (size_t i = forest.nodes.size(); i-- > 0;) {
    TreeNode& node = forest.nodes[i];
    if (node.kind != NodeKind::Leaf)
      node.cover = forest.nodes[node.left].cover + forest.nodes[node.right].cover;
  }
}

}  // namespace

Forest read_forest(const Element& root, std::span<const TreeNode> splits, int32_t feature_count) {
  Forest forest{.feature_count = feature_count, .sum_type = DType::F64};
  for (const Element& tree : root.items_of("oblivious_trees"))
    read_oblivious_tree(tree, splits, forest);
  for (const Element& tree : root.items_of("trees")) read_nested_tree(tree, splits, forest);
  root.check(!forest.trees.empty(), "the model has no trees");
  add_up_covers(forest);
  return forest;
}

std::vector<double> training_shares(const Element& root, size_t split_count) {
  std::vector<double> shares(split_count);
  for (const Element& tree : root.items_of("oblivious_trees")) {
    const std::optional<Element> listed = tree.find("leaf_weights");
    if (!listed) continue;
    const auto weights = listed->numbers<double>();
    const double total = std::accumulate(weights.begin(), weights.end(), 0.0);
    const std::vector<Element> splits = tree.items_of("splits");
    for (size_t bit = 0; bit < splits.size() && total > 0; ++bit) {
      double held = 0;
      for (size_t leaf = 0; leaf < weights.size(); ++leaf) {
        if (((leaf >> bit) & 1U) != 0) held += weights[leaf];
      }
      shares[splits[bit]["split_index"].number<int32_t>()] = held / total;
    }
  }
  return shares;
}

}  // namespace tael::catboost
