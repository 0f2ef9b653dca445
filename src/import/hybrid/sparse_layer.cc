#include "import/hybrid/sparse_layer.h"

#include <algorithm>

#include "ops/gather.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael::hybrid {
namespace {

// The matrices that were set side by side to make x, or x itself.
std::vector<ValueId> column_blocks(const Graph& graph, ValueId x) {
  const auto joins = std::ranges::find_if(graph.nodes, [&](const Node& node) {
    return node.op == kConcat.name && node.outputs[0] == x && node.get<int64_t>("axis") == 1;
  });
  return joins == graph.nodes.end() ? std::vector{x} : joins->inputs;
}

ValueId add_rows_of(Graph& graph, const Tensor& weights, int64_t first, int64_t count) {
  const int64_t width = weights.shape()[1];
  const int64_t row_bytes = width * static_cast<int64_t>(sizeof(float));
  return graph.add_constant(
      {DType::F32, {count, width}, weights.buffer().slice(first * row_bytes, count * row_bytes)});
}

}  // namespace

ValueId look_up_instead_of_multiplying(Graph& graph, ValueId one_hot, ValueId ids) {
  const Node linear = graph.nodes.back();
  if (linear.op != kLinear.name || epilogue_of(linear) != nullptr) return linear.outputs[0];
  const std::vector<ValueId> blocks = column_blocks(graph, linear.inputs[0]);
  if (std::ranges::count(blocks, one_hot) == 0) return linear.outputs[0];

  const size_t first_node = graph.nodes.size();
  const Tensor weights = widened(*graph.constant(linear.inputs[1]));
  const Dims dims = graph.type(linear.outputs[0]).dims;
  ValueId total = linear.inputs[2];
  int64_t first_row = 0;
  for (const ValueId block : blocks) {
    const int64_t count = graph.type(block).dims[1].constant();
    const ValueId rows = add_rows_of(graph, weights, first_row, count);
    first_row += count;
    const ValueId product =
        block == one_hot
            ? add_reshape(graph,
                          add_reduce(graph, add_gather(graph, rows, ids, 0), Reduction::Sum, 1),
                          dims)
            : add_matmul(graph, block, rows);
    total = add_map(graph, product, total, [](Expr a, Expr b) { return a + b; });
  }
  for (Node& node : std::span(graph.nodes).subspan(first_node)) node.name = linear.name;
  graph.nodes.back().layers = linear.layers;
  return total;
}

}  // namespace tael::hybrid
