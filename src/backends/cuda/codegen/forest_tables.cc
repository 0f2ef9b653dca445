#include "backends/cuda/codegen/forest_tables.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cuda/kernels/forest_layout.h"
#include "ops/forest.h"

namespace tael::cuda {
namespace {

template <class T>
Buffer copy_of(const std::vector<T>& values) {
  return Buffer::copy_of(std::as_bytes(std::span(values)));
}

uint64_t leaf_payload(const Node& node, int32_t leaf) {
  const Forest& forest = forest_of(node);
  if (node.op == kForestLeaves.name) return static_cast<uint32_t>(forest.leaves[leaf].number);
  if (forest.leaf_width > 1) return leaf;
  return bound_bits(forest.sum_type, forest.leaf_values[leaf]);  // Which is exact.
}

gpu::PackedNode pack_split(const TreeNode& split, DType input, size_t left) {
  const bool members = split.kind == NodeKind::Members;
  const unsigned flags = (members ? gpu::kMembersFlag : 0) |
                         (split.missing_goes_left ? gpu::kMissingGoesLeftFlag : 0) |
                         (split.zero_is_missing ? gpu::kZeroIsMissingFlag : 0);
  return {members ? static_cast<uint64_t>(split.count) << 32 | static_cast<uint32_t>(split.first)
                  : bound_bits(input, split.threshold),
          static_cast<unsigned>(split.feature) << gpu::kFeatureShift | flags,
          static_cast<int>(left)};
}

// Each tree keeps its range of the nodes, so its root keeps its index. pack(node, its place, that
// of its first child) packs one, whose right child comes first if is_swapped(node).
template <class IsSwapped, class Pack>
Buffer pack_breadth_first(const Forest& forest, const IsSwapped& is_swapped, const Pack& pack) {
  std::vector<decltype(pack(TreeNode{}, 0, 0))> packed(forest.nodes.size());
  std::vector<int32_t> queue;
  for (const Tree& tree : forest.trees) {
    queue.assign(1, tree.root);
    for (size_t next = 0; next < queue.size(); ++next) {
      const TreeNode& at = forest.nodes[queue[next]];
      packed[tree.root + next] = pack(at, tree.root + next, tree.root + queue.size());
      if (at.kind == NodeKind::Leaf) continue;
      queue.push_back(is_swapped(at) ? at.right : at.left);
      queue.push_back(is_swapped(at) ? at.left : at.right);
    }
  }
  return copy_of(packed);
}

Buffer pack_nodes(const Graph& graph, const Node& node) {
  const DType input = graph.type(node.inputs[0]).dtype;
  return pack_breadth_first(
      forest_of(node), [](const TreeNode&) { return false; },
      [&](const TreeNode& at, size_t, size_t child) {
        return at.kind == NodeKind::Leaf
                   ? gpu::PackedNode{leaf_payload(node, at.first), gpu::kLeafFlag, at.first}
                   : pack_split(at, input, child);
      });
}

// The b for which -x <= b says that x is a number and goes right.
float negated_bound(float bound) {
  constexpr float kInfinity = std::numeric_limits<float>::infinity();
  if (std::isnan(bound)) return kInfinity;
  return bound == kInfinity ? std::numeric_limits<float>::quiet_NaN()
                            : std::nextafter(-bound, -kInfinity);
}

Buffer pack_compact_nodes(const Node& node) {
  const Forest& forest = forest_of(node);
  const bool names_leaves = node.op == kForest.name && forest.sum_type == DType::F64;
  const auto pack = [&](const TreeNode& at, size_t place, size_t child) -> gpu::CompactNode {
    if (at.kind == NodeKind::Leaf) {
      return {static_cast<unsigned>(names_leaves ? at.first : leaf_payload(node, at.first)),
              2 * static_cast<unsigned>(forest.feature_count)};
    }
    const auto bound =
        std::bit_cast<float>(static_cast<uint32_t>(bound_bits(DType::F32, at.threshold)));
    return {std::bit_cast<unsigned>(at.missing_goes_left ? negated_bound(bound) : bound),
            static_cast<unsigned>(child + 1 - place) << gpu::kCompactPlacesShift |
                2 * static_cast<unsigned>(at.feature) | (at.missing_goes_left ? 1U : 0U)};
  };
  return pack_breadth_first(forest, [](const TreeNode& at) { return at.missing_goes_left; }, pack);
}

template <class Item, class Pack>
Buffer pack_each(const std::vector<Item>& items, Pack pack) {
  std::vector<decltype(pack(Item{}))> packed(items.size());
  std::ranges::transform(items, packed.begin(), pack);
  return copy_of(packed);
}

}  // namespace

bool has_compact_nodes(const Graph& graph, const Node& node) {
  constexpr int32_t kMostTreeNodes = 1 << (32 - gpu::kCompactPlacesShift);
  const Forest& forest = forest_of(node);
  for (size_t tree = 0; tree < forest.trees.size(); ++tree) {
    if (forest.end_of_tree(tree) - forest.trees[tree].root >= kMostTreeNodes) return false;
  }
  return graph.type(node.inputs[0]).dtype == DType::F32 &&
         forest.feature_count < gpu::kCompactFeatures &&
         std::ranges::none_of(forest.leaves, &Leaf::linear) &&
         std::ranges::none_of(
             forest.nodes,
             [](const TreeNode& at) { return at.kind == NodeKind::Members || at.zero_is_missing; });
}

Buffer pack_forest(const Graph& graph, const Node& node, Weights::Form form) {
  const Forest& forest = forest_of(node);
  switch (form) {
    case Weights::Form::ForestNodes:
      return has_compact_nodes(graph, node) ? pack_compact_nodes(node) : pack_nodes(graph, node);
    case Weights::Form::ForestTrees:
      return pack_each(forest.trees,
                       [](const Tree& tree) { return gpu::PackedTree{tree.root, tree.output}; });
    case Weights::Form::ForestMembers: return copy_of(forest.members);
    case Weights::Form::ForestLeafValues:
      return forest.leaf_width > 1 || forest.sum_type == DType::F64 ? copy_of(forest.leaf_values)
                                                                    : Buffer();
    case Weights::Form::ForestInitial: return copy_of(forest.initial);
    case Weights::Form::ForestLinearLeaves:
      if (std::ranges::none_of(forest.leaves, &Leaf::linear)) return {};
      return pack_each(forest.leaves, [](const Leaf& leaf) {
        return gpu::PackedLinearLeaf{leaf.intercept, leaf.first_term,
                                     leaf.linear ? leaf.term_count : -1};
      });
    default:
      return pack_each(forest.linear_terms, [](const LinearTerm& term) {
        return gpu::PackedLinearTerm{term.coefficient, term.feature, 0};
      });
  }
}

uint64_t bound_bits(DType dtype, double bound) {
  if (dtype == DType::F64) return std::bit_cast<uint64_t>(bound);
  auto nearest = static_cast<float>(bound);
  if (nearest > bound) nearest = std::nextafter(nearest, -std::numeric_limits<float>::infinity());
  return std::bit_cast<uint32_t>(nearest);
}

}  // namespace tael::cuda
