#include "import/ensemble/trees.h"

#include <algorithm>

#include "base/error.h"

namespace tael {
namespace {

constexpr int64_t kMaxFeatures = 1 << 20;
constexpr int64_t kMaxOutputs = 1 << 14;

int32_t next_index(size_t size) {
  check_model(size < INT32_MAX, "the forest is too large");
  return static_cast<int32_t>(size);
}

}  // namespace

int32_t checked_feature_count(int64_t count) {
  check_model(count >= 1 && count <= kMaxFeatures, "expected 1 to {} features, but found {}",
              kMaxFeatures, count);
  return static_cast<int32_t>(count);
}

int32_t checked_output_count(int64_t count) {
  check_model(count >= 1 && count <= kMaxOutputs,
              "expected 1 to {} classes or targets, but found {}", kMaxOutputs, count);
  return static_cast<int32_t>(count);
}

void append_tree(Forest& forest, int32_t output, size_t node_count,
                 FunctionRef<TreeNode(int32_t)> read) {
  check_model(node_count > 0, "the tree has no nodes");
  check_model(output >= 0 && output <= forest.output_count() - forest.leaf_width,
              "the tree adds to output {}, but the model has {}", output, forest.output_count());
  forest.trees.push_back({.root = next_index(forest.nodes.size()), .output = output});

  struct Pending {
    int32_t number;
    int32_t parent;
    int32_t TreeNode::* link;
  };
  std::vector<Pending> pending{{0, 0, nullptr}};
  std::vector<bool> seen(node_count);
  while (!pending.empty()) {
    const auto [number, parent, link] = pending.back();
    pending.pop_back();
    check_model(number >= 0 && number < node_count, "a split leads to node {}, but there are {}",
                number, node_count);
    check_model(!seen[number], "node {} is reached twice, so the nodes form no tree", number);
    seen[number] = true;

    const TreeNode node = read(number);
    const int32_t index = next_index(forest.nodes.size());
    forest.nodes.push_back(node);
    if (link != nullptr) forest.nodes[parent].*link = index;
    if (node.kind == NodeKind::Leaf) continue;
    check_model(node.feature >= 0 && node.feature < forest.feature_count,
                "node {} splits on feature {}, but the model has {}", number, node.feature,
                forest.feature_count);
    pending.push_back({node.right, index, &TreeNode::right});
    pending.push_back({node.left, index, &TreeNode::left});
  }
}

TreeNode make_leaf(Forest& forest, const Leaf& leaf, std::span<const double> values) {
  const TreeNode node{.kind = NodeKind::Leaf, .first = next_index(forest.leaves.size())};
  forest.leaves.push_back(leaf);
  forest.leaf_values.insert(forest.leaf_values.end(), values.begin(), values.end());
  return node;
}

TreeNode make_leaf(Forest& forest, const Leaf& leaf, double value) {
  return make_leaf(forest, leaf, std::span(&value, 1));
}

TreeNode make_members_split(Forest& forest, std::vector<double> members) {
  std::ranges::sort(members);
  members.erase(std::unique(members.begin(), members.end()), members.end());
  const int32_t first = next_index(forest.members.size());
  forest.members.insert(forest.members.end(), members.begin(), members.end());
  return {.kind = NodeKind::Members,
          .first = first,
          .count = next_index(forest.members.size()) - first};
}

}  // namespace tael
