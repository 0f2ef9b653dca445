#include "backends/cuda/codegen/narrowing.h"

#include <algorithm>
#include <array>
#include <cmath>
#include <map>
#include <utility>

#include "ops/attention.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

constexpr std::array<std::string_view, 4> kMovements{"Reshape", "Slice", "Transpose", "Gather"};
constexpr int64_t kWidestHeadOnCores = 80;  // It then fits a T4's shared memory.
constexpr int64_t kWidestCellOnCores = 128;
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

class Narrower {
 public:
  explicit Narrower(Graph& graph)
      : graph_(graph), product_types_(graph.values.size(), DType::F32) {}

  void add(Node node) {
    const DType read = node.inputs.empty() ? DType::F32 : product_types_[node.inputs[0]];
    if (node.op == kReshape.name) reshaped_from_[node.outputs[0]] = unreshaped(node.inputs[0]);
    if (std::ranges::count(kMovements, node.op) > 0) product_types_[node.outputs[0]] = read;

    if (node.op == kLinear.name && is_half(graph_.type(node.inputs[1]).dtype)) {
      product_types_[node.outputs[0]] = graph_.type(node.inputs[1]).dtype;
      narrow(node.inputs[0], product_types_[node.outputs[0]]);
    } else if (node.op == kIntegerLinear.name) {
      round_rows_apart(graph_, node);
    } else if (node.op == kAttention.name && is_half(read) && attends_on_cores(node)) {
      for (ValueId& operand : std::span(node.inputs).first(3)) narrow(operand, read);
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

  bool attends_on_cores(const Node& node) const {
    const DType dtype = product_types_[node.inputs[0]];
    return product_types_[node.inputs[1]] == dtype && product_types_[node.inputs[2]] == dtype &&
           attention_shape(node).head_width <= kWidestHeadOnCores &&
           heads_start_on(8, graph_, node);
  }

  bool recurs_on_cores(const Node& node) const {
    const Tensor* weights = graph_.constant(recurrent_inputs(node).weights);
    const auto fits_float16 = [](float weight) { return std::abs(weight) <= kLargestFloat16; };
    return (cell_of(node) == Cell::Lstm || cell_of(node) == Cell::Gru) && weights != nullptr &&
           weights->shape()[0] <= kWidestCellOnCores &&
           std::ranges::all_of(weights->values<float>(), fits_float16);
  }

  Graph& graph_;
  std::vector<DType> product_types_;  // By value: the type of the product that it comes from.
  std::map<ValueId, ValueId> reshaped_from_;
  std::map<std::pair<ValueId, DType>, ValueId> narrowed_;
};

}  // namespace

void narrow_products(Graph& graph) {
  Narrower narrower(graph);
  for (Node& node : std::exchange(graph.nodes, {})) narrower.add(std::move(node));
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
