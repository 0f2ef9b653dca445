#include "backends/cpu/forest/walk_layout.h"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace tael::cpu::forest {
namespace {

// The share of a split's rows that go to the first of its children. Without covers, assumes half.
float share_of(const TreeNode& child, const TreeNode& sibling) {
  const double share = child.cover / (child.cover + sibling.cover);
  return share >= 0 && share <= 1 ? static_cast<float>(share) : 0.5F;
}

void append_chunk(const Forest& forest, std::span<const Test> tests, Chunk chunk,
                  WalkLayout& layout, std::vector<NodeFacts>& facts) {
  std::vector<int32_t> queue;  // Of indexes into Forest::nodes, by Cursor.
  const auto enqueue = [&](int32_t node, float traffic) {
    queue.push_back(node);
    facts.push_back({.test = tests[node], .traffic = traffic});
  };
  for (int32_t tree = 0; tree < chunk.tree_count; ++tree)
    enqueue(forest.trees[layout.trees[chunk.first_tree + tree]].root, 1);

  for (Cursor at = 0; at < queue.size();) {
    double moving = 0;
    const size_t level_end = queue.size();
    for (; at < level_end; ++at) {
      const TreeNode& node = forest.nodes[queue[at]];
      NodeFacts& own = facts[chunk.first_node + at];
      if (node.kind == NodeKind::Leaf) {
        own.leaf = node.first;
        layout.nodes.emplace_back(Test{}, at);
        continue;
      }
      own.left = queue.size();
      layout.nodes.emplace_back(own.test, own.left);
      layout.masked |= own.test.mask != Test{}.mask;

      const int32_t left = own.test.swapped ? node.right : node.left;
      const int32_t right = own.test.swapped ? node.left : node.right;
      const float traffic = own.traffic;
      const float share = share_of(forest.nodes[left], forest.nodes[right]);
      enqueue(left, traffic * share);
      enqueue(right, traffic * (1 - share));
      moving += traffic;
    }
    if (queue.size() > level_end) ++chunk.depth;
    if (moving > 0.5 * chunk.tree_count) ++chunk.busy_depth;
    layout.row_steps += moving;
  }
  layout.chunks.push_back(chunk);
}

}  // namespace

WalkLayout make_walk_layout(const Forest& forest, std::span<const Test> tests,
                            std::vector<NodeFacts>& facts) {
  WalkLayout layout;
  layout.nodes.reserve(forest.nodes.size());
  facts.reserve(forest.nodes.size());

  // With one value in a leaf the outputs are independent, and each is quickest summed in one go.
  layout.trees.resize(forest.trees.size());
  std::iota(layout.trees.begin(), layout.trees.end(), 0);
  if (forest.leaf_width == 1)
    std::ranges::stable_sort(layout.trees, {}, [&](int32_t t) { return forest.trees[t].output; });

  const auto tree_count = static_cast<int32_t>(layout.trees.size());
  for (int32_t next = 0; next < tree_count;) {
    Chunk chunk{.index = static_cast<int32_t>(layout.chunks.size()),
                .first_tree = next,
                .first_node = static_cast<int32_t>(layout.nodes.size())};
    for (int64_t nodes = 0; next < tree_count && chunk.tree_count < Chunk::kMostTrees; ++next) {
      const int32_t tree = layout.trees[next];
      nodes += forest.end_of_tree(tree) - forest.trees[tree].root;
      if (nodes > WalkNode::kIndexLimit) break;
      ++chunk.tree_count;
    }
    append_chunk(forest, tests, chunk, layout, facts);
  }
  return layout;
}

}  // namespace tael::cpu::forest
