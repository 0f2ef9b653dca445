#include "compiler/linear_folding.h"

#include <algorithm>
#include <bit>
#include <cmath>
#include <optional>

#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/epilogue.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tael {
namespace {

constexpr double kLargestScaledBias = 1e3;

// scale * x + shift, for one column. A constant has no scale.
struct Affine {
  std::optional<double> scale;
  double shift = -0.0;  // Adding -0 changes nothing.
};

std::optional<Affine> combine(ScalarOp op, Affine a, Affine b) {
  if (op == ScalarOp::Subtract) {
    return combine(ScalarOp::Add, a, *combine(ScalarOp::Multiply, b, {std::nullopt, -1}));
  }
  if (a.scale && b.scale) return std::nullopt;
  if (op == ScalarOp::Add) return Affine{a.scale ? a.scale : b.scale, a.shift + b.shift};
  if (op == ScalarOp::Divide && !b.scale)
    return combine(ScalarOp::Multiply, a, {std::nullopt, 1 / b.shift});
  if (op != ScalarOp::Multiply) return std::nullopt;
  if (b.scale) std::swap(a, b);
  return Affine{a.scale ? std::optional(*a.scale * b.shift) : std::nullopt, a.shift * b.shift};
}

// The element of a constant that meets this column, unless it varies along another axis.
std::optional<Affine> column_constant(const Tensor* tensor, int64_t column) {
  if (tensor == nullptr) return std::nullopt;
  const auto values = tensor->values<float>();
  if (values.size() == 1) return Affine{std::nullopt, values[0]};
  if (values.size() != tensor->shape()[tensor->shape().rank() - 1]) return std::nullopt;
  return Affine{std::nullopt, values[column]};
}

// What a Map does to one column of its input x, if that is to scale and shift it.
std::optional<Affine> affine_effect(const Graph& graph, const Node& map, ValueId x,
                                    int64_t column) {
  std::vector<Affine> results;
  for (const Formula::Term& term : map.get<Formula>("formula").terms) {
    if (term.dtype != DType::F32) return std::nullopt;
    std::optional<Affine> result;
    if (term.op == ScalarOp::Input) {
      const ValueId input = map.inputs[term.args[0]];
      result = input == x ? Affine{1.0} : column_constant(graph.constant(input), column);
    } else if (term.op == ScalarOp::Constant) {
      result = Affine{std::nullopt, std::bit_cast<float>(static_cast<uint32_t>(term.bits))};
    } else if (info(term.op).arity == 2) {
      result = combine(term.op, results[term.args[0]], results[term.args[1]]);
    }
    if (!result) return std::nullopt;
    results.push_back(*result);
  }
  const Affine& effect = results.back();
  if (!effect.scale || !std::isfinite(*effect.scale) || !std::isfinite(effect.shift))
    return std::nullopt;
  return effect;
}

// Rewrites `map` as a Linear or a Depthwise that reads what `linear` does.
void fold_affine(Graph& graph, const Node& linear, Node& map) {
  const ValueId product = linear.outputs[0];
  if (graph.type(map.outputs[0]) != graph.type(product) ||
      graph.constant(linear.inputs[1]) == nullptr || graph.constant(linear.inputs[2]) == nullptr)
    return;
  const Tensor weights = *graph.constant(linear.inputs[1]);
  if (is_half(weights.dtype())) return;  // Scaling would round them again.
  Tensor bias = Tensor::copy_of(graph.constant(linear.inputs[2])->view());
  std::vector<double> scales;
  for (float& element : bias.mutable_values<float>()) {
    const auto effect = affine_effect(graph, map, product, std::ssize(scales));
    if (!effect) return;
    scales.push_back(*effect->scale);
    element = static_cast<float>(element * *effect->scale + effect->shift);
    // Scaling first would round away what is left once a large offset is taken off.
    if (*effect->scale != 1 && std::abs(element) > kLargestScaledBias) return;
  }

  Node folded{linear.op, linear.inputs, linear.attributes, map.outputs, map.name, map.layers};
  absorb_layers(folded, linear);
  folded.inputs[2] = graph.add_constant(bias);
  if (std::ranges::any_of(scales, [](double scale) { return scale != 1; })) {
    Tensor scaled = Tensor::copy_of(weights.view());
    const auto elements = scaled.mutable_values<float>();
    for (size_t row = 0; row < elements.size(); row += scales.size()) {
      for (size_t column = 0; column < scales.size(); ++column)
        elements[row + column] = static_cast<float>(elements[row + column] * scales[column]);
    }
    folded.inputs[1] = graph.add_constant(scaled, graph.values[linear.inputs[1]].name);
  }
  map = std::move(folded);
}

void make_linear(Graph& graph, Node& matmul) {
  const Tensor* weights = graph.constant(matmul.inputs[1]);
  if (weights == nullptr || weights->dtype() != DType::F32 || weights->shape().rank() != 2) return;
  const int64_t columns = weights->shape()[1];
  matmul.op = kLinear.name;
  matmul.inputs.push_back(
      graph.add_constant(Tensor::of<float>({columns}, std::vector(columns, -0.0f))));
}

}  // namespace

std::optional<ValueId> multiply_columns_as_rows(Rewriter& rewriter, const Node& node) {
  if (node.op != kMatMul.name) return std::nullopt;
  Graph& graph = rewriter.graph();
  const TensorType weights = graph.type(node.inputs[0]);
  Dims rows = graph.type(node.inputs[1]).dims;
  const Dims matrix(weights.dims.end() - 2, weights.dims.end());
  if (graph.constant(node.inputs[0]) == nullptr || weights.dtype != DType::F32 ||
      rows.back() != 1 || product(weights.dims) != product(matrix) || product(matrix) == 0)
    return std::nullopt;
  std::swap(rows.back(), rows[rows.size() - 2]);
  const ValueId x = rewriter.reshape(node.inputs[1], rows);
  const ValueId transposed = add_transpose(graph, rewriter.reshape(node.inputs[0], matrix), {1, 0});
  return rewriter.repeat(node, {x, transposed});
}

void fold_into_linears(Graph& graph) {
  const Uses uses(graph);
  for (Node& node : graph.nodes) {
    if (node.op == kMatMul.name) make_linear(graph, node);
    if (!takes_epilogue(node) || node.op == kIntegerLinear.name || epilogue_of(node) != nullptr)
      continue;
    const int reader = uses.only_reader(node.outputs[0]);
    if (reader != Uses::kNone && graph.nodes[reader].op == kMap.name)
      fold_affine(graph, node, graph.nodes[reader]);
  }
  remove_dead_code(graph);
}

}  // namespace tael
