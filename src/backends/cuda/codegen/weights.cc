#include "backends/cuda/codegen/weights.h"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <limits>

#include "backends/cuda/codegen/tables.h"
#include "backends/cuda/kernels/forest_layout.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "ops/forest.h"
#include "ops/scalar_math.h"

namespace tael::cuda {
namespace {

template <class T>
Buffer copy_of(const std::vector<T>& values) {
  return Buffer::copy_of(std::as_bytes(std::span(values)));
}

// As kernels/linear.cuh describes.
Buffer pack_quads(const Tensor& matrix) {
  constexpr int64_t kDepthUnit = 64;
  const int64_t depth = matrix.shape()[0];
  const int64_t width = matrix.shape()[1];
  const float* values = matrix.values<float>().data();
  Buffer packed = Buffer::allocate((round_up(depth, kDepthUnit) * width + 4 * gpu::kSpareQuads) *
                                   sizeof(float));
  auto* next = packed.as<float>();
  for (int64_t first = 0; first < round_up(depth, kDepthUnit); first += 4) {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t k = first; k < first + 4; ++k)
        *next++ = k < depth ? values[k * width + column] : -0.0F;
    }
  }
  return packed;
}

// Copies each element of a narrow matrix to place_of(column, its byte along the depth).
template <class Element, class PlaceOf>
void scatter(const Tensor& matrix, const Buffer& packed, const PlaceOf& place_of) {
  constexpr int64_t kBand =
      gpu::kPanelLineBytes / sizeof(Element);  // Of rows, which stay in the cache.
  const int64_t depth = matrix.shape()[0];
  const int64_t width = matrix.shape()[1];
  const auto* values = matrix.buffer().as<const Element>();
  auto* places = packed.as<Element>();
  for (int64_t first = 0; first < depth; first += kBand) {
    for (int64_t column = 0; column < width; ++column) {
      for (int64_t k = first; k < std::min(first + kBand, depth); ++k)
        places[place_of(column, k * sizeof(Element)) / sizeof(Element)] =
            values[k * width + column];
    }
  }
}

template <class PlaceOf>
Buffer pack_narrow(const Tensor& matrix, int64_t bytes, const PlaceOf& place_of) {
  Buffer packed = Buffer::allocate(bytes);
  if (is_half(matrix.dtype()))
    scatter<uint16_t>(matrix, packed, place_of);
  else
    scatter<uint8_t>(matrix, packed, place_of);
  return packed;
}

int64_t depth_bytes(const Tensor& matrix) { return byte_size(matrix.dtype(), {matrix.shape()[0]}); }

// As kernels/linear_cores.cuh describes, with the order of unit_of.
Buffer pack_panels(const Tensor& matrix) {
  constexpr size_t kLine = gpu::kPanelLineBytes;
  constexpr size_t kGroup = gpu::kPanelGroupLines;
  std::array<size_t, kGroup> lines_in_group{};
  for (int line = 0; line < gpu::kPanelGroupLines; ++line)
    lines_in_group[gpu::column_on_line(line)] = line;
  const int64_t lines = round_up(matrix.shape()[1], kGroup);
  return pack_narrow(
      matrix, round_up(depth_bytes(matrix), kLine) * lines, [&](size_t column, size_t byte) {
        const size_t line = column / kGroup * kGroup + lines_in_group[column % kGroup];
        return (byte / kLine * lines + line) * kLine + (byte % kLine ^ line % 8 * 16);
      });
}

// As kernels/linear_warps.cuh describes.
Buffer pack_steps(const Tensor& matrix) {
  constexpr size_t kStep = gpu::kPanelLineBytes / gpu::kPanelSteps;
  const int64_t padded = round_up(depth_bytes(matrix), 2 * kStep);
  return pack_narrow(
      matrix, padded * round_up(matrix.shape()[1], 16), [&](size_t column, size_t byte) {
        const size_t lane = column % 8 * 4 + byte / 4 % 4;
        const size_t word = column / 8 % 2 + byte / 16 % 2 * 2;
        return (column / 16 * padded + byte / kStep * kStep) * 16 + lane * 16 + word * 4 + byte % 4;
      });
}

// As RecurrentProductByCores of kernels/recurrent_products.cuh describes.
template <class Element>
Buffer pack_gates(const Tensor& matrix, DType dtype) {
  const int64_t width = matrix.shape()[0];
  const int64_t gate_columns = round_up(width, 16);
  const Tensor padded(dtype, {width, matrix.shape()[1] / width * gate_columns});
  auto* const places = padded.buffer().as<Element>();
  for (int64_t at = 0; const float weight : matrix.values<float>()) {
    places[at / width * gate_columns + at % width] = math::cast<Element>(weight);
    ++at;
  }
  return pack_steps(padded);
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

// Each tree keeps its range of the nodes, so its root keeps its index.
Buffer pack_nodes(const Graph& graph, const Node& node) {
  const Forest& forest = forest_of(node);
  const DType input = graph.type(node.inputs[0]).dtype;
  std::vector<gpu::PackedNode> packed(forest.nodes.size());
  std::vector<int32_t> queue;
  for (const Tree& tree : forest.trees) {
    queue.assign(1, tree.root);
    for (size_t next = 0; next < queue.size(); ++next) {
      const TreeNode& at = forest.nodes[queue[next]];
      if (at.kind == NodeKind::Leaf) {
        packed[tree.root + next] = {leaf_payload(node, at.first), gpu::kLeafFlag, at.first};
      } else {
        packed[tree.root + next] = pack_split(at, input, tree.root + queue.size());
        queue.insert(queue.end(), {at.left, at.right});
      }
    }
  }
  return copy_of(packed);
}

template <class Item, class Pack>
Buffer pack_each(const std::vector<Item>& items, Pack pack) {
  std::vector<decltype(pack(Item{}))> packed(items.size());
  std::ranges::transform(items, packed.begin(), pack);
  return copy_of(packed);
}

Buffer pack_forest(const Graph& graph, const Node& node, Weights::Form form) {
  const Forest& forest = forest_of(node);
  switch (form) {
    case Weights::Form::ForestNodes: return pack_nodes(graph, node);
    case Weights::Form::ForestTrees:
      return pack_each(forest.trees,
                       [](const Tree& tree) { return gpu::PackedTree{tree.root, tree.output}; });
    case Weights::Form::ForestMembers: return copy_of(forest.members);
    case Weights::Form::ForestLeafValues:
      return forest.leaf_width > 1 ? copy_of(forest.leaf_values) : Buffer();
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

}  // namespace

Buffer pack_weights(const Graph& graph, const Weights& weights) {
  const Tensor* constant = graph.constant(weights.value);
  const auto table = [&] { return table_layout(graph, weights.value); };
  switch (weights.form) {
    case Weights::Form::Plain: return constant->buffer();
    case Weights::Form::Quads: return pack_quads(*constant);
    case Weights::Form::Panels: return pack_panels(*constant);
    case Weights::Form::Steps: return pack_steps(*constant);
    case Weights::Form::Float16Gates: return pack_gates<math::Float16>(*constant, DType::F16);
    case Weights::Form::BFloat16Gates: return pack_gates<math::BFloat16>(*constant, DType::BF16);
    case Weights::Form::TableSlots:
      return constant->buffer().slice(0, table().slots * table().row_bytes);
    case Weights::Form::TableStates: return Buffer::allocate(table().slots * sizeof(gpu::Word));
    case Weights::Form::TableCredits: return Buffer::allocate(table().slots);
    case Weights::Form::TableCounts: return Buffer::allocate(sizeof(TableReads));
    default: break;
  }
  const auto node = std::ranges::find(graph.nodes, weights.value,
                                      [](const Node& each) { return each.outputs[0]; });
  return pack_forest(graph, *node, weights.form);
}

uint64_t bound_bits(DType dtype, double bound) {
  if (dtype == DType::F64) return std::bit_cast<uint64_t>(bound);
  auto nearest = static_cast<float>(bound);
  if (nearest > bound) nearest = std::nextafter(nearest, -std::numeric_limits<float>::infinity());
  return std::bit_cast<uint32_t>(nearest);
}

}  // namespace tael::cuda
