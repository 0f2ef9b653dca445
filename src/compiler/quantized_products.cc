#include "compiler/quantized_products.h"

#include <algorithm>
#include <cmath>

#include "ops/convolution.h"
#include "ops/dequantize.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tael {
namespace {

// Of a level: what the few roundings between the model's integers and its float weights come to.
constexpr double kGridTolerance = 1e-4;

// A value is (int8 - zero) * scale.
struct InputGrid {
  double zero;
  double scale;
};

// The node that made a value's elements, before any that only move them or choose among them.
std::optional<Node> origin_of(Rewriter& rewriter, ValueId value) {
  std::optional<Node> node = rewriter.producer(value);
  // The zeros that an Unfold adds are on every grid.
  while (node && (node->op == kReshape.name || node->op == kUnfold.name ||
                  (node->op == kPool.name && reduction_of(*node) == Reduction::Max) ||
                  strided_view(rewriter.graph(), *node)))
    node = rewriter.producer(node->inputs[0]);
  return node;
}

// Whether the node is a Map of this formula, over a value, a zero point and a scale.
bool maps_on_grid(const Graph& graph, const std::optional<Node>& node,
                  FunctionRef<Expr(std::span<const Expr>)> expected) {
  if (!node || node->op != kMap.name || node->inputs.size() != 3) return false;
  const DType dtype = graph.type(node->inputs[0]).dtype;
  if (dtype != DType::F32 && dtype != DType::I8 && dtype != DType::U8) return false;
  Formula formula;
  const Expr inputs[] = {Expr::input(formula, 0, dtype), Expr::input(formula, 1, DType::F32),
                         Expr::input(formula, 2, DType::F32)};
  return node->get<Formula>("formula") == expected(inputs).finish();
}

// The type of a value's levels: its own, or the one to which it was quantised in F32.
DType level_type(Rewriter& rewriter, ValueId levels) {
  const DType own = rewriter.graph().type(levels).dtype;
  if (own != DType::F32) return own;
  const std::optional<Node> node = origin_of(rewriter, levels);
  if (!node || node->inputs.empty() || rewriter.graph().type(node->inputs[0]).dtype != own)
    return own;
  for (const DType dtype : {DType::I8, DType::U8}) {
    if (maps_on_grid(rewriter.graph(), node,
                     [&](std::span<const Expr> in) { return quantize(in, dtype); }))
      return dtype;
  }
  return own;
}

std::optional<InputGrid> grid_behind(Rewriter& rewriter, ValueId value) {
  const Graph& graph = rewriter.graph();
  const std::optional<Node> node = origin_of(rewriter, value);
  if (!maps_on_grid(graph, node, [](std::span<const Expr> in) { return dequantize(in); }))
    return std::nullopt;
  const DType dtype = level_type(rewriter, node->inputs[0]);
  if (dtype == DType::F32) return std::nullopt;
  const auto scalar = [&](int input) {
    const Tensor* tensor = graph.constant(node->inputs[input]);
    return tensor != nullptr && tensor->shape().elements() == 1 ? tensor->values<float>()[0] : NAN;
  };
  const InputGrid grid{scalar(1) - (dtype == DType::U8 ? 128.0 : 0.0), scalar(2)};
  const bool usable = std::abs(grid.zero) <= 128 && grid.zero == std::round(grid.zero) &&
                      grid.scale > 0x1p-60 && grid.scale < 0x1p60;
  return usable ? std::optional(grid) : std::nullopt;
}

// The scale is found from the weights themselves, so it survives transposes and folded norms.
std::optional<double> scale_of_column(std::span<const float> column) {
  double largest = 0;
  for (const float weight : column) largest = std::max<double>(largest, std::abs(weight));
  for (int top = 128; top > 0; --top) {
    for (const double sign : {1.0, -1.0}) {  // A folded norm may have turned -128 into 128.
      const double scale = largest == 0 ? 1 : sign * largest / top;
      const auto is_level = [&](float weight) {
        const double level = weight / scale;
        return level < 127.5 && std::abs(level - std::round(level)) < kGridTolerance;
      };
      if (std::ranges::all_of(column, is_level)) return scale;
    }
  }
  return std::nullopt;
}

}  // namespace

std::optional<ValueId> multiply_as_integers(Rewriter& rewriter, const Node& node) {
  if (node.op != kLinear.name || epilogue_of(node) != nullptr) return std::nullopt;
  Graph& graph = rewriter.graph();
  const Tensor weights = *graph.constant(node.inputs[1]);
  const int64_t depth = weights.shape()[0];
  const int64_t n = weights.shape()[1];
  const std::optional<InputGrid> grid = grid_behind(rewriter, node.inputs[0]);
  if (!grid || weights.dtype() != DType::F32 || depth < 1 || depth > kMostIntegerDepth)
    return std::nullopt;

  const auto repeated = [&](double value) {
    return Tensor::of({depth}, std::vector(depth, static_cast<float>(value)));
  };
  IntegerConstants constants{Tensor(DType::I8, weights.shape()),
                             Tensor::copy_of(graph.constant(node.inputs[2])->view()),
                             Tensor(DType::F32, {n}),
                             repeated(1 / grid->scale),
                             repeated(grid->zero),
                             false};
  const auto floats = weights.values<float>();
  const auto levels = constants.weights.mutable_values<int8_t>();
  std::vector<float> column(depth);
  for (int64_t at = 0; at < n; ++at) {
    for (int64_t k = 0; k < depth; ++k) column[k] = floats[k * n + at];
    const std::optional<double> scale = scale_of_column(column);
    if (!scale) return std::nullopt;
    double sum = 0;
    for (int64_t k = 0; k < depth; ++k)
      sum += levels[k * n + at] = static_cast<int8_t>(std::round(column[k] / *scale));
    const auto both = static_cast<float>(*scale * grid->scale);
    constants.scales.mutable_values<float>()[at] = both;
    float& bias = constants.bias.mutable_values<float>()[at];
    bias = static_cast<float>(bias - grid->zero * sum * both);
  }
  const ValueId result = add_integer_linear(graph, node.inputs[0], constants);
  graph.nodes.back().name = node.name;
  graph.nodes.back().layers = node.layers;
  return result;
}

}  // namespace tael
