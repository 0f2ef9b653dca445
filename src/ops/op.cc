#include "ops/op.h"

namespace tael {

std::vector<ValueId> add_node(Graph& graph, Node node) {
  for (const ValueId input : node.inputs) {
    check_model(input >= 0 && input < std::ssize(graph.values),
                "{} reads a value that does not exist", node.op);
  }
  node.outputs.clear();
  for (TensorType& type : find_op(node.op).infer(graph, node))
    node.outputs.push_back(graph.add_value(std::move(type)));
  return graph.nodes.emplace_back(std::move(node)).outputs;
}

void expect_inputs(const Node& node, size_t count) {
  check_model(node.inputs.size() == count, "{} takes {} inputs, not {}", node.op, count,
              node.inputs.size());
}

int checked_axis(const Node& node, int rank) {
  const int64_t axis = node.get<int64_t>("axis");
  check_model(axis >= 0 && axis < rank, "{} works along axis {}, but its input has {} axes",
              node.op, axis, rank);
  return static_cast<int>(axis);
}

Dim unify(Graph& graph, const Dim& a, const Dim& b) {
  if (a == b) return a;
  const std::string message = fmt::format("the extents {} and {} must be equal",
                                          a.to_string(graph.symbols), b.to_string(graph.symbols));
  graph.require(a - b, message);
  graph.require(b - a, message);
  return b.is_constant() ? b : a;
}

AxisSplit split_at(const Shape& shape, int axis) {
  AxisSplit split{.extent = shape[axis]};
  for (int before = 0; before < axis; ++before) split.outer *= shape[before];
  for (size_t after = axis + 1; after < shape.rank(); ++after) split.inner *= shape[after];
  return split;
}

}  // namespace tael
