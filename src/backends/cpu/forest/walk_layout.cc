#include "backends/cpu/forest/walk_layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tael::cpu::forest {
namespace {

// Lays out one chunk, a tree at a time.
class ChunkBuilder {
 public:
  ChunkBuilder(const Forest& forest, std::span<const Test> tests, const Chunk& chunk,
               WalkLayout& layout, std::span<NodeFacts> facts)
      : forest_(forest),
        tests_(tests),
        masked_(layout.masked),
        nodes_(&layout.nodes[chunk.first_node]),
        facts_(&facts[chunk.first_node]),
        end_(chunk.tree_count) {}

  void add_tree(Cursor root, int32_t tree) {
    first_node_ = forest_.trees[tree].root;
    weigh(forest_.end_of_tree(tree));
    Cursor at = end_;
    sources_.clear();
    facts_[root].traffic = 1;
    place(root, first_node_, 0);
    const Cursor first = at;
    for (size_t level = 1; at < end_; ++level) {
      for (const Cursor level_end = end_; at < level_end; ++at)
        place(at, sources_[at - first], level);
    }
  }

  Cursor node_count() const { return end_; }
  // For each level that has a split, how many trees a typical row is still moving in.
  std::span<const double> moving() const { return moving_; }

 private:
  // Where a file has no covers, each leaf is taken to hold as many rows as the next.
  void weigh(int32_t end) {
    const TreeNode& root = forest_.nodes[first_node_];
    const bool covered = root.kind != NodeKind::Leaf && root.cover > forest_.nodes[root.left].cover;
    weights_.resize(end - first_node_);
    for (int32_t index = end; index-- > first_node_;) {
      const TreeNode& node = forest_.nodes[index];
      weight(index) = covered                       ? node.cover
                      : node.kind == NodeKind::Leaf ? 1
                                                    : weight(node.left) + weight(node.right);
    }
  }

  double& weight(int32_t node) { return weights_[node - first_node_]; }

  void place(Cursor at, int32_t source, size_t level) {
    const TreeNode& node = forest_.nodes[source];
    NodeFacts& own = facts_[at];
    if (node.kind == NodeKind::Leaf) {
      own.leaf = node.first;
      nodes_[at] = WalkNode({}, at, masked_);
      return;
    }
    const Test& test = tests_[source];
    own.left = end_;
    nodes_[at] = WalkNode(test, end_, masked_);
    if (level == moving_.size()) moving_.push_back(0);
    moving_[level] += own.traffic;

    const int32_t left = test.swapped ? node.right : node.left;
    const int32_t right = test.swapped ? node.left : node.right;
    double share = weight(left) / (weight(left) + weight(right));
    if (!(share >= 0 && share <= 1)) share = 0.5;
    facts_[end_++].traffic = static_cast<float>(own.traffic * share);
    facts_[end_++].traffic = static_cast<float>(own.traffic * (1 - share));
    sources_.push_back(left);
    sources_.push_back(right);
  }

  const Forest& forest_;
  std::span<const Test> tests_;
  bool masked_;
  WalkNode* nodes_;
  NodeFacts* facts_;
  Cursor end_;
  std::vector<double> moving_;

  // Of the current tree.
  int32_t first_node_ = 0;
  std::vector<double> weights_;
  std::vector<int32_t> sources_;  // In Forest::nodes, for each node placed after the root.
};

}  // namespace

WalkLayout make_walk_layout(const Forest& forest, std::span<const Test> tests,
                            std::span<NodeFacts> facts) {
  WalkLayout layout{.nodes = PackedArray<WalkNode>(forest.nodes.size())};
  layout.masked = std::ranges::any_of(tests, [](const Test& test) { return test.mask > 0; });

  // With one value in a leaf the outputs are independent, and each is quickest summed in one go.
  layout.trees.resize(forest.trees.size());
  std::iota(layout.trees.begin(), layout.trees.end(), 0);
  if (forest.leaf_width == 1)
    std::ranges::stable_sort(layout.trees, {}, [&](int32_t t) { return forest.trees[t].output; });

  const auto tree_count = static_cast<int32_t>(layout.trees.size());
  for (int32_t next = 0, first_node = 0; next < tree_count;) {
    Chunk chunk{.index = static_cast<int32_t>(layout.chunks.size()),
                .first_tree = next,
                .first_node = first_node};
    for (int64_t nodes = 0; next < tree_count && chunk.tree_count < Chunk::kMostTrees; ++next) {
      const int32_t tree = layout.trees[next];
      const int32_t size = forest.end_of_tree(tree) - forest.trees[tree].root;
      nodes += size;
      if (nodes > WalkNode::kIndexLimit) break;
      chunk.most_splits = std::max(chunk.most_splits, size / 2);
      ++chunk.tree_count;
    }

    ChunkBuilder builder(forest, tests, chunk, layout, facts);
    for (int32_t tree = 0; tree < chunk.tree_count; ++tree)
      builder.add_tree(tree, layout.trees[chunk.first_tree + tree]);
    for (const double trees : builder.moving()) {
      ++chunk.depth;
      if (trees > 0.5 * chunk.tree_count) ++chunk.busy_depth;
    }
    layout.chunks.push_back(chunk);
    first_node += builder.node_count();
  }
  return layout;
}

}  // namespace tael::cpu::forest
