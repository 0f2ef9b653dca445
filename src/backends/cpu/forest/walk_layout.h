#pragma once

#include <span>
#include <vector>

#include "backends/cpu/forest/codes.h"
#include "ir/forest.h"

namespace tael::cpu::forest {

// A row's place in a tree: a node's index within its chunk.
using Cursor = uint32_t;

// A node in eight bytes. Its children are neighbours, so that a step is an addition whose carry
// picks between them. A leaf leads to itself.
class WalkNode {
 public:
  static constexpr uint32_t kIndexLimit = (1 << 24) - 1;  // Of columns, and of a chunk's nodes.

  WalkNode(const Test& test, Cursor left)
      : test_(test.column << 8 | static_cast<uint8_t>(test.mask)),
        way_((left << 8) + kHighestCode - test.limit + 128) {}

  uint32_t column() const { return test_ >> 8; }
  Code mask() const { return static_cast<Code>(test_); }
  Cursor next(int masked_code) const { return (way_ + masked_code) >> 8; }

 private:
  uint32_t test_;
  uint32_t way_;
};

// Trees that go through the kernels together. Their nodes are stored level by level across all of
// them, roots first, so the levels that every row visits are dense in the cache.
struct Chunk {
  static constexpr int kMostTrees = 64;

  int32_t index = 0;       // In WalkLayout::chunks.
  int32_t first_tree = 0;  // In WalkLayout::trees.
  int32_t tree_count = 0;
  int32_t first_node = 0;

  int32_t depth = 0;
  int32_t busy_depth = 0;  // Steps after which most trees have reached a leaf.
};

struct WalkLayout {
  std::vector<int32_t> trees;  // Indexes into Forest::trees. Each output's keep their order.
  std::vector<Chunk> chunks;
  std::vector<WalkNode> nodes;
  bool masked = false;   // Whether any test needs its mask.
  double row_steps = 0;  // The steps that a typical row takes, in all.
};

// What only packing needs to know about each node of a WalkLayout.
struct NodeFacts {
  Test test;
  Cursor left = 0;    // 0 for a leaf.
  int32_t leaf = -1;  // In Forest::leaves.
  float traffic = 0;  // The share of rows expected to pass it. It steers speed, never results.
};

// No tree may have more than WalkNode::kIndexLimit nodes.
WalkLayout make_walk_layout(const Forest& forest, std::span<const Test> tests,
                            std::vector<NodeFacts>& facts);

}  // namespace tael::cpu::forest
