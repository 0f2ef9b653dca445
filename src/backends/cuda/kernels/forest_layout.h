#pragma once

// A forest as the GPU holds it. The host, which packs it, and the kernel both compile this file.

namespace tael::gpu {

// Each tree's nodes are in breadth-first order, so a right child follows its sibling.
struct alignas(16) PackedNode {
  // A threshold in the input's type; a range of members, first in the low half and count in the
  // high; or what a leaf yields.
  unsigned long long payload;
  unsigned feature_and_flags;
  int left;  // Of a leaf, its index.
};

constexpr unsigned kLeafFlag = 1;
constexpr unsigned kMembersFlag = 2;
constexpr unsigned kMissingGoesLeftFlag = 4;
constexpr unsigned kZeroIsMissingFlag = 8;
constexpr int kFeatureShift = 4;

// The same in half the bytes, for a forest of plain thresholds on float32. A row goes to the node
// so many places further as `link` says, or to the one before that if its feature is at most the
// threshold. NaN thus takes the second child; where it must go left, the feature is negated and the
// children are swapped. A leaf reads a feature that is always NaN, and leads 0 places further.
struct alignas(8) CompactNode {
  unsigned payload;  // The threshold. Of a leaf, what it yields if that is 4 bytes, or its index.
  unsigned link;     // From the lowest bit: whether to negate, the feature, the places.
};

constexpr int kCompactFeatures = 1 << 10;
constexpr int kCompactPlacesShift = 11;

struct alignas(8) PackedTree {
  int root;
  int output;
};

// One for each leaf, if any is linear.
struct PackedLinearLeaf {
  double intercept;
  int first_term;
  int term_count;  // Negative for a plain leaf.
};

struct PackedLinearTerm {
  double coefficient;
  int feature;
  int unused;
};

}  // namespace tael::gpu
