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

// Returns the number of nodes in the chunk.
Cursor append_chunk(const Forest& forest, std::span<const Test> tests, Chunk chunk,
                    WalkLayout& layout, NodeFacts* facts) {
  WalkNode* nodes = &layout.nodes[chunk.first_node];
  Cursor end = 0;
  for (; end < chunk.tree_count; ++end)
    facts[end] = {.node = forest.trees[layout.trees[chunk.first_tree + end]].root, .traffic = 1};

  for (Cursor at = 0; at < end;) {
    double moving = 0;
    const Cursor level_end = end;
    for (; at < level_end; ++at) {
      NodeFacts& own = facts[at];
      const TreeNode& node = forest.nodes[own.node];
      if (node.kind == NodeKind::Leaf) {
        own.leaf = node.first;
        nodes[at] = WalkNode({}, at, layout.masked);
        continue;
      }
      const Test& test = tests[own.node];
      own.left = end;
      nodes[at] = WalkNode(test, own.left, layout.masked);

      const int32_t left = test.swapped ? node.right : node.left;
      const int32_t right = test.swapped ? node.left : node.right;
      const float share = share_of(forest.nodes[left], forest.nodes[right]);
      facts[end++] = {.node = left, .traffic = own.traffic * share};
      facts[end++] = {.node = right, .traffic = own.traffic * (1 - share)};
      moving += own.traffic;
    }
    if (end > level_end) ++chunk.depth;
    if (moving > 0.5 * chunk.tree_count) ++chunk.busy_depth;
    layout.row_steps += moving;
  }
  layout.chunks.push_back(chunk);
  return end;
}

}  // namespace

WalkLayout make_walk_layout(const Forest& forest, std::span<const Test> tests,
                            std::span<NodeFacts> facts) {
  WalkLayout layout{.nodes = Array<WalkNode>(forest.nodes.size())};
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
    first_node += append_chunk(forest, tests, chunk, layout, &facts[first_node]);
  }
  return layout;
}

}  // namespace tael::cpu::forest
