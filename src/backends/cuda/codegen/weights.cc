#include "backends/cuda/codegen/weights.h"

#include <algorithm>
#include <array>

#include "backends/cuda/codegen/forest_tables.h"
#include "backends/cuda/codegen/tables.h"
#include "backends/cuda/kernels/protocol.h"
#include "base/arithmetic.h"
#include "ops/scalar_math.h"

namespace tael::cuda {
namespace {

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

}  // namespace tael::cuda
