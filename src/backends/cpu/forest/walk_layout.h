#pragma once

#include <span>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "backends/cpu/forest/packed_array.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// A row's place in a tree: a node's index within its chunk.
using Cursor = uint32_t;

// A node in eight bytes. Its children are neighbours, so that a step is an addition whose carry
// picks between them. A leaf leads to itself.
class WalkNode {
 public:
  static constexpr uint32_t kIndexLimit = (1 << 24) - 1;  // Of columns, and of a chunk's nodes.

  WalkNode() = default;
  // `masked` is alike for all of a forest's nodes, and only then do they spend time on the mask.
  WalkNode(const Test& test, Cursor left, bool masked)
      : column_(masked ? test.column << 8 | static_cast<uint8_t>(test.mask) : test.column),
        way_(((left + 1) << 8) - (test.limit + 1)) {}

  Test test(bool masked) const {
    return {.column = masked ? column_ >> 8 : column_,
            .mask = masked ? static_cast<Code>(column_) : Test{}.mask,
            .limit = static_cast<Code>(~way_)};
  }

  // The child for a row whose code for a column is codes[column * kStride].
  template <int kStride, bool kMasked>
  Cursor next(const Code* codes) const {
    const int code = codes[size_t{kMasked ? column_ >> 8 : column_} * kStride];
    return (way_ + (kMasked ? code & static_cast<Code>(column_) : code)) >> 8;
  }

  // Where the lowest code leads: a split's left child, or a leaf itself.
  Cursor left() const { return (way_ + kLowestCode) >> 8; }

  // Whether every code leads to a node from `first` on, and before `end`.
  bool leads_within(Cursor first, Cursor end) const {
    return (way_ >= (first << 8) - kLowestCode) & (way_ < (end << 8) - kHighestCode);
  }

 private:
  uint32_t column_;
  uint32_t way_;
};

// Trees that go through the kernels together. Their roots come first, and then the rest of each
// tree, level by level.
struct Chunk {
  static constexpr int kMostTrees = 128;

  int32_t index = 0;       // In WalkLayout::chunks.
  int32_t first_tree = 0;  // In WalkLayout::trees.
  int32_t tree_count = 0;
  int32_t first_node = 0;

  int32_t most_splits = 0;  // In one tree.
  int32_t depth = 0;
  int32_t busy_depth = 0;  // Steps after which most trees have reached a leaf.
};

struct WalkLayout {
  std::vector<int32_t> trees;  // Indexes into Forest::trees. Each output's keep their order.
  std::vector<Chunk> chunks;
  PackedArray<WalkNode> nodes;
  bool masked = false;  // Whether any test needs its mask.
};

// What only packing needs to know about each node of a WalkLayout.
struct NodeFacts {
  Cursor left = 0;    // 0 for a leaf.
  int32_t leaf = -1;  // In Forest::leaves.
  float traffic = 0;  // The share of rows expected to pass it. It steers speed, never results.
};

// No tree may have more than WalkNode::kIndexLimit nodes. `facts` has a new entry for each node.
WalkLayout make_walk_layout(const Forest& forest, std::span<const Test> tests,
                            std::span<NodeFacts> facts);

}  // namespace tael::cpu::forest
