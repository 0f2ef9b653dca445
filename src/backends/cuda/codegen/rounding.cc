#include "backends/cuda/codegen/rounding.h"

#include <algorithm>
#include <cmath>
#include <functional>

#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/unit_padding.h"
#include "ops/convolution.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::cuda {
namespace {

constexpr std::string_view kPaddingLevelAttribute = "padding_level";

struct Rounded {
  ValueId integers;
  ValueId steps;
};

Rounded add_round_rows(Graph& graph, const Node& product, std::vector<ValueId> inputs) {
  Dims dims = graph.type(inputs[0]).dims;
  const ValueId integers = graph.add_value({DType::I8, dims});
  dims.pop_back();
  const ValueId steps = graph.add_value({DType::F32, dims});
  graph.nodes.push_back({.op = std::string(kRoundRows),
                         .inputs = std::move(inputs),
                         .attributes = {{"per_row", product.get<int64_t>("per_row")}},
                         .outputs = {integers, steps},
                         .name = product.name});
  return {integers, steps};
}

bool has_one_grid(const IntegerConstants& constants) {
  const auto is_one_number = [](const Tensor& line) {
    const std::span<const float> values = line.values<float>();
    return !values.empty() && std::isfinite(values[0]) &&
           std::ranges::adjacent_find(values, std::not_equal_to()) == values.end();
  };
  return !constants.per_row && is_one_number(constants.gains) && is_one_number(constants.offsets);
}

Rounded round_before_unfolding(Graph& graph, Node& product, const IntegerConstants& constants,
                               const Node& unfold) {
  const Window window = window_of(unfold);
  const ValueId x = pad_to_units(graph, unfold.inputs[0], window.taps(), product.inputs[1]);
  const auto for_each_channel = [&](const Tensor& uniform) {
    const Tensor line(DType::F32, {graph.type(x).dims.back().constant()});
    std::fill_n(line.buffer().as<float>(), line.shape()[0], uniform.values<float>()[0]);
    return graph.add_constant(line);
  };
  const Rounded lines = add_round_rows(
      graph, product, {x, for_each_channel(constants.gains), for_each_channel(constants.offsets)});
  const ValueId windows = add_unfold(graph, lines.integers, window);
  graph.nodes.back().set(
      kPaddingLevelAttribute,
      int64_t{on_grid(constants.offsets.values<float>()[0], row_grid(0, false))});

  // A step is 1, or NaN for a line that is not finite, which must spoil each window that holds it.
  Dims one_channel = graph.type(lines.steps).dims;
  one_channel.emplace_back(1);
  const ValueId worst =
      add_pool(graph, add_reshape(graph, lines.steps, one_channel), window, Reduction::Max);
  return {windows, add_map(graph, worst, [](Expr step) { return maximum(step, step.like(1)); })};
}

}  // namespace

void round_input(Graph& graph, Node& product, const Node* unfold) {
  const IntegerConstants constants = integer_constants(graph, product);
  product.inputs[1] = graph.add_constant(constants.weights);
  const Rounded rounded =
      unfold != nullptr && window_of(*unfold).taps() > 1 && has_one_grid(constants) &&
              find_operator(graph, *unfold) != nullptr
          ? round_before_unfolding(graph, product, constants, *unfold)
          : add_round_rows(
                graph, product,
                {product.inputs[0], product.inputs[kStepsInput], product.inputs[kStepsInput + 1]});
  product.inputs[0] = rounded.integers;
  product.inputs[kStepsInput] = rounded.steps;
}

int64_t padding_level(const Node& unfold) {
  return unfold.find(kPaddingLevelAttribute) != nullptr
             ? unfold.get<int64_t>(kPaddingLevelAttribute)
             : 0;
}

}  // namespace tael::cuda
