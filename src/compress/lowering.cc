#include "compress/lowering.h"

#include <algorithm>
#include <cmath>

#include "compiler/rewriter.h"
#include "compiler/uses.h"
#include "ops/attention.h"
#include "ops/epilogue.h"
#include "ops/gather.h"
#include "ops/half_operands.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/recurrent.h"

namespace tael::compress {
namespace {

constexpr int64_t kLeastSide = 8;
constexpr int64_t kLeastTableElements = 1024;

constexpr float kLargestFloat16 = 65504;
// Production may bring values this many times the largest in the sample.
constexpr float kHeadroom = 8;
// Weights this small are made for an input in the tens of thousands.
constexpr float kTinyWeight = 0x1p-12F;

bool is_half(Precision precision) {
  return precision == Precision::Fp16 || precision == Precision::Bf16;
}

// NaN if any is.
float peak_of(std::span<const float> values) {
  uint32_t peak = 0;
  for (const float value : values) peak = std::max(peak, math::bits_of(math::abs(value)));
  return math::reinterpret<float>(peak);
}

// Whether some input of the model reaches the value with no product or norm on the way.
bool carries_raw_input(const Graph& graph, ValueId value) {
  std::vector<bool> raw(graph.values.size());
  for (const Input& input : graph.inputs) raw[input.value] = true;
  for (const Node& node : graph.nodes) {
    const auto data =
        std::span(node.inputs).first(node.op == kGather.name ? 1 : node.inputs.size());
    const bool passes = !is_linear(node) && node.op != kLayerNorm.name &&
                        std::ranges::any_of(data, [&](ValueId input) { return raw[input]; });
    for (const ValueId output : node.outputs) raw[output] = passes;
  }
  return raw[value];
}

Expr floor_of(Expr x) { return Expr::apply(ScalarOp::Floor, x); }

// `stored` holds the narrow table and, for integers, the scale of each row.
ValueId add_narrow_look_up(Graph& graph, const Node& look_up, std::span<const ValueId> stored) {
  const ValueId rows = add_gather(graph, stored[0], look_up.inputs[1], 0);
  if (stored.size() == 1) return add_cast(graph, rows, DType::F32);
  const ValueId scales = add_gather(graph, stored[1], look_up.inputs[1], 0);
  if (graph.type(rows).dtype == DType::I8) {
    return add_map(graph, rows, scales,
                   [](Expr level, Expr scale) { return cast(level, DType::F32) * scale; });
  }
  const auto half = [&](bool high) {
    return add_map(graph, rows, scales, [&](Expr byte, Expr scale) {
      const Expr both = cast(byte, DType::F32);
      const Expr first = floor_of(both * 0.0625);
      return ((high ? first : both - first * 16) - 8) * scale;
    });
  };
  return add_concat(graph, {half(true), half(false)}, graph.type(rows).rank() - 1);
}

ValueId add_narrow_product(Graph& graph, Node product, std::span<const ValueId> stored) {
  if (stored.size() == 1) {
    product.inputs[1] = stored[0];
  } else {
    product.op = kIntegerLinear.name;
    product.set("per_row", int64_t{1});
    product.inputs.erase(product.inputs.begin() + 1, product.inputs.begin() + 3);
    product.inputs.insert(product.inputs.begin() + 1, stored.begin(), stored.end());
  }
  return add_node(graph, std::move(product))[0];
}

}  // namespace

Lowering::Lowering(Graph graph, std::vector<ColumnRanges> ranges)
    : graph_(std::move(graph)), layers_(find_layers(graph_)), ranges_(std::move(ranges)) {
  ranges_.resize(layers_.size());
}

Plan Lowering::unchanged() const {
  Plan plan(layers_.size());
  std::ranges::transform(layers_, plan.begin(), &Layer::precision);
  return plan;
}

bool Lowering::is_slight(size_t layer) const {
  const Layer& it = layers_[layer];
  return it.width < kLeastSide ||
         (it.is_table ? it.rows * it.width < kLeastTableElements : it.rows < kLeastSide);
}

std::string Lowering::obstacle(size_t layer, Precision precision) const {
  const Layer& it = layers_[layer];
  if (precision == it.precision) return {};
  if (it.precision != Precision::Fp32)
    return fmt::format("the model has it in {}", precision_name(it.precision));
  if (it.rows * it.width == 0) return "it has no weights";
  const float peak = peak_of(graph_.constant(it.weights)->values<float>());
  if (!std::isfinite(peak)) return "its weights are not all finite";
  if (peak > (precision == Precision::Fp16 ? kLargestFloat16 : 0x1p100F))
    return fmt::format("a weight of {:g} would overflow", peak);
  if (is_half(precision)) return it.is_table ? "" : half_obstacle(layer, precision);
  if (!it.is_table && it.rows > kMostIntegerDepth) return "its sums could overflow 32 bits";
  if (it.is_table && precision == Precision::Int4 && it.width % 2 != 0) return "its width is odd";
  return {};
}

std::string Lowering::half_obstacle(size_t layer, Precision precision) const {
  if (precision != Precision::Fp16) return {};
  const Layer& it = layers_[layer];
  const ColumnRanges& ranges = ranges_[layer];
  if (ranges.peak * kHeadroom > kLargestFloat16)
    return fmt::format("its input reaches {:g}, and could overflow", ranges.peak);
  if (!ranges.reaches.empty()) return {};

  const auto weights = graph_.constant(it.weights)->values<float>();
  for (int64_t row = 0; row < it.rows; ++row) {
    const float peak = peak_of(weights.subspan(row * it.width, it.width));
    if (peak == 0 || peak >= kTinyWeight) continue;
    return carries_raw_input(graph_, graph_.nodes[it.node].inputs[0])
               ? "its weights suggest raw amounts, which could overflow"
               : "";
  }
  return {};
}

const std::vector<Tensor>& Lowering::rounded(size_t layer, Precision precision) {
  std::vector<Tensor>& tensors = rounded_[{layer, precision}];
  if (!tensors.empty()) return tensors;
  const Layer& it = layers_[layer];
  const Tensor& weights = *graph_.constant(it.weights);
  const bool four_bits = precision == Precision::Int4;
  if (is_half(precision)) {
    tensors = {round_to_half(weights, precision == Precision::Fp16 ? DType::F16 : DType::BF16)};
  } else if (it.is_table) {
    const IntegerTable table = round_table(weights, four_bits);
    tensors = {table.levels, table.scales};
  } else {
    const Tensor& bias = *graph_.constant(graph_.nodes[it.node].inputs[2]);
    const IntegerConstants c = round_product(weights, bias, ranges_[layer], four_bits);
    tensors = {c.weights, c.bias, c.scales, c.gains, c.offsets};
  }
  return tensors;
}

Graph Lowering::lower(std::span<const Precision> plan) {
  Graph graph = graph_;
  const Uses uses(graph_);
  std::map<ValueId, std::vector<ValueId>> constants;  // By the result that they are for.
  for (size_t index = 0; index < layers_.size(); ++index) {
    const Layer& layer = layers_[index];
    if (plan[index] == layer.precision) continue;
    std::vector<ValueId> stored;
    for (const Tensor& tensor : rounded(index, plan[index])) {
      stored.push_back(
          graph.add_constant(tensor, stored.empty() ? graph_.values[layer.weights].name : ""));
    }
    for (const int node : layer.is_table ? uses.readers(layer.weights) : std::vector{layer.node})
      constants[graph_.nodes[node].outputs[0]] = stored;
  }

  Rewriter::apply(graph, [&](Rewriter& /*rewriter*/, const Node& node) -> std::optional<ValueId> {
    const auto stored = constants.find(node.outputs[0]);
    if (stored == constants.end()) return std::nullopt;
    if (is_linear(node)) return add_narrow_product(graph, node, stored->second);
    const size_t first = graph.nodes.size();
    const ValueId rows = add_narrow_look_up(graph, node, stored->second);
    for (Node& added : std::span(graph.nodes).subspan(first)) added.name = node.name;
    graph.nodes[first].layers = node.layers;
    return rows;
  });
  if (std::ranges::any_of(plan, [](Precision precision) { return is_half(precision); })) {
    for (Node& node : graph.nodes) {
      if (node.op == kAttention.name || node.op == kLinear.name || node.op == kMatMul.name ||
          node.op == kRecurrent.name)
        node.set(kHalfOperandsAttribute, int64_t{1});
    }
  }
  return graph;
}

}  // namespace tael::compress
