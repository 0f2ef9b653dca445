#include "backends/cuda/codegen/narrowing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <set>
#include <utility>

#include "backends/cuda/codegen/operators.h"
#include "base/arithmetic.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/convolution.h"
#include "ops/half_operands.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

constexpr std::array<std::string_view, 4> kMovements{"Reshape", "Slice", "Transpose", "Gather"};
constexpr int64_t kWidestHeadOnCores = 128;
constexpr int64_t kWidestUnmarkedHead = 80;
constexpr std::string_view kProductTypeAttribute = "product_type";
constexpr int64_t kHalvesInAUnit = 8;
constexpr int64_t kLongestUnpaddedJoin = 256;
constexpr float kLargestFloat16 = 65504;

void round_rows_apart(Graph& graph, Node& product) {
  Dims dims = graph.type(product.inputs[0]).dims;
  const ValueId integers = graph.add_value({DType::I8, dims});
  dims.pop_back();
  const ValueId steps = graph.add_value({DType::F32, dims});
  graph.nodes.push_back(
      {.op = std::string(kRoundRows),
       .inputs = {product.inputs[0], product.inputs[kStepsInput], product.inputs[kStepsInput + 1]},
       .attributes = {{"per_row", product.get<int64_t>("per_row")}},
       .outputs = {integers, steps},
       .name = product.name});
  product.inputs[1] = graph.add_constant(integer_constants(graph, product).weights);
  product.inputs[0] = integers;
  product.inputs[kStepsInput] = steps;
}

bool fits_float16(const Tensor& constant) {
  return is_half(constant.dtype()) || (constant.dtype() == DType::F32 &&
                                       std::ranges::all_of(constant.values<float>(), [](float x) {
                                         return std::abs(x) <= kLargestFloat16;
                                       }));
}

// A convolution's weights [taps * channels, n], with rows of zeros for more channels.
Tensor with_channels(const Tensor& weights, int64_t taps, int64_t channels) {
  const Tensor padded(weights.dtype(), {taps * channels, weights.shape()[1]});
  const size_t tap_bytes = weights.buffer().size() / taps;
  for (int64_t tap = 0; tap < taps; ++tap) {
    std::copy_n(weights.buffer().data() + tap * tap_bytes, tap_bytes,
                padded.buffer().data() + tap * padded.buffer().size() / taps);
  }
  return padded;
}

class Narrower {
 public:
  Narrower(Graph& graph, bool follows_ranges)
      : graph_(graph),
        product_types_(graph.values.size(), DType::F32),
        is_moderate_(graph.values.size()),
        follows_ranges_(follows_ranges) {
    const Uses uses(graph);
    for (const Node& node : graph.nodes) {
      if (node.op == kConcat.name && uses.only_reader(node.outputs[0]) != Uses::kNone)
        joins_.insert(node.outputs[0]);
    }
  }

  void add(Node node) {
    const DType read = node.inputs.empty() ? DType::F32 : product_types_[node.inputs[0]];
    if (node.op == kReshape.name) reshaped_from_[node.outputs[0]] = unreshaped(node.inputs[0]);
    if (std::ranges::count(kMovements, node.op) > 0) product_types_[node.outputs[0]] = read;

    if (node.op == kUnfold.name) unfolds_.emplace(node.outputs[0], node);
    if (follows_ranges_) note_range(node);

    if (node.op == kLinear.name && is_half(graph_.type(node.inputs[1]).dtype)) {
      product_types_[node.outputs[0]] = graph_.type(node.inputs[1]).dtype;
      is_moderate_[node.outputs[0]] = true;
      narrow_product(node, product_types_[node.outputs[0]]);
    } else if (node.op == kMatMul.name && multiplies_on_cores(node)) {
      node.set(kProductTypeAttribute, static_cast<int64_t>(latest_type_));
    } else if (node.op == kIntegerLinear.name) {
      round_rows_apart(graph_, node);
    } else if (node.op == kAttention.name && attends_on_cores(node)) {
      const DType dtype = product_types_[node.inputs[2]];
      for (ValueId& operand : std::span(node.inputs).first(3)) narrow(operand, dtype);
    } else if (node.op == kRecurrent.name && is_half(read) && recurs_on_cores(node)) {
      node.set(kProductTypeAttribute, static_cast<int64_t>(read));
    }
    graph_.nodes.push_back(std::move(node));
  }

 private:
  ValueId unreshaped(ValueId value) const {
    return reshaped_from_.contains(value) ? reshaped_from_.at(value) : value;
  }

  void narrow(ValueId& value, DType dtype) {
    const std::pair wanted{unreshaped(value), dtype};
    if (!narrowed_.contains(wanted)) narrowed_[wanted] = add_cast(graph_, wanted.first, dtype);
    value = add_reshape(graph_, narrowed_.at(wanted), graph_.type(value).dims);
  }

  void narrow_product(Node& product, DType dtype) {
    latest_type_ = dtype;
    ValueId& x = product.inputs[0];
    const int64_t depth = graph_.constant(product.inputs[1])->shape()[0];
    if (const auto unfold = unfolds_.find(x); unfold != unfolds_.end() && depth > 0) {
      const Window window = window_of(unfold->second);
      ValueId lines = pad_to_units(unfold->second.inputs[0], window.taps(), product.inputs[1]);
      narrow(lines, dtype);
      x = add_unfold(graph_, lines, window);
      return;
    }
    // A long join is copied anyway, so padding it costs nothing.
    if (joins_.contains(x) && depth > kLongestUnpaddedJoin)
      x = pad_to_units(x, 1, product.inputs[1]);
    narrow(x, dtype);
  }

  // Pads the last axis of x with zeros, and each of the weights' taps to match.
  ValueId pad_to_units(ValueId x, int64_t taps, ValueId& weights) {
    const int64_t channels = graph_.constant(weights)->shape()[0] / taps;
    const int64_t padded = round_up(channels, kHalvesInAUnit);
    if (padded == channels) return x;
    weights = graph_.add_constant(with_channels(*graph_.constant(weights), taps, padded));
    Dims spare = graph_.type(x).dims;
    spare.back() = padded - channels;
    const ValueId zeros = add_expand(graph_, graph_.add_constant(Tensor(DType::F32, {1})), spare);
    return add_concat(graph_, {x, zeros}, static_cast<int>(spare.size()) - 1);
  }

  bool is_moderate(ValueId value) const {
    const Tensor* constant = graph_.constant(value);
    return constant != nullptr ? fits_float16(*constant) : is_moderate_[value];
  }

  void note_range(const Node& node) {
    const auto moderate = [&](ValueId value) { return is_moderate(value); };
    const bool widens = node.op == kMap.name && node.inputs.size() == 1 &&
                        is_half(graph_.type(node.inputs[0]).dtype);
    is_moderate_[node.outputs[0]] =
        widens || node.op == kSoftmax.name || node.op == kLayerNorm.name ||
        (node.op == kConcat.name && std::ranges::all_of(node.inputs, moderate)) ||
        (std::ranges::count(kMovements, node.op) > 0 && is_moderate(node.inputs[0]));
  }

  bool multiplies_on_cores(const Node& node) const {
    return node.find(kHalfOperandsAttribute) != nullptr && is_half(latest_type_) &&
           fills_tiles(graph_, node) && is_moderate(node.inputs[0]) && is_moderate(node.inputs[1]);
  }

  bool attends_on_cores(const Node& node) const {
    const DType dtype = product_types_[node.inputs[2]];
    const int64_t width = attention_shape(node).head_width;
    if (!is_half(dtype) || !heads_start_on(8, graph_, node)) return false;
    // Queries and keys may have been rotated or scaled since their product.
    if (node.find(kHalfOperandsAttribute) != nullptr) return width <= kWidestHeadOnCores;
    return product_types_[node.inputs[0]] == dtype && product_types_[node.inputs[1]] == dtype &&
           width <= kWidestUnmarkedHead;
  }

  bool recurs_on_cores(const Node& node) const {
    const Tensor* weights = graph_.constant(recurrent_inputs(node).weights);
    if (weights == nullptr || !fits_float16(*weights)) return false;
    return weights->shape()[0] <= kWidestCellInOneBlock
               ? cell_of(node) == Cell::Lstm || cell_of(node) == Cell::Gru
               : cell_of(node) != Cell::Relu && node.find(kHalfOperandsAttribute) != nullptr;
  }

  Graph& graph_;
  std::vector<DType> product_types_;  // By value: the type of the product that it comes from.
  // By value: it comes from a narrow layer, a softmax or a norm, and so is no raw amount that
  // float16 could not hold.
  std::vector<bool> is_moderate_;
  bool follows_ranges_;  // Only a MatMul asks, and a large table takes time to look through.
  DType latest_type_ = DType::F32;  // Of the last narrow product.
  std::map<ValueId, Node> unfolds_;
  std::set<ValueId> joins_;  // That one node alone reads.
  std::map<ValueId, ValueId> reshaped_from_;
  std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
};

}  // namespace

void narrow_products(Graph& graph) {
  Narrower narrower(graph, std::ranges::any_of(graph.nodes, [](const Node& node) {
                      return node.op == kMatMul.name &&
                             node.find(kHalfOperandsAttribute) != nullptr;
                    }));
  for (Node& node : std::exchange(graph.nodes, {})) narrower.add(std::move(node));
}

std::optional<DType> product_type_of(const Node& node) {
  if (node.find(kProductTypeAttribute) == nullptr) return std::nullopt;
  return static_cast<DType>(node.get<int64_t>(kProductTypeAttribute));
}

bool heads_start_on(int64_t elements, const Graph& graph, const Node& attention) {
  const AttentionShape shape = attention_shape(attention);
  const auto stride = [&](int input) {
    return graph.type(attention.inputs[input]).dims.back().constant();
  };
  return std::ranges::all_of(std::array{shape.head_width, shape.query_column, shape.key_column,
                                        shape.value_column, stride(0), stride(1), stride(2)},
                             [&](int64_t offset) { return offset % elements == 0; });
}

bool is_narrowing(const Graph& graph, const Node& node) {
  return node.op == kMap.name && node.inputs.size() == 1 &&
         is_half(graph.type(node.outputs[0]).dtype);
}

}  // namespace tael::cuda
