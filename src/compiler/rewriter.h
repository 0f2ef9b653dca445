#pragma once

#include <optional>
#include <vector>

#include "base/function_ref.h"
#include "ir/graph.h"

namespace tael {

// Rebuilds a graph node by node, for rules that look back from a node at what feeds it.
class Rewriter {
 public:
  // Returns a value to stand for the node's first output, after adding any nodes that make it; or
  // nothing, to keep the node. The node's inputs are already rewritten.
  using Rule = FunctionRef<std::optional<ValueId>(Rewriter& rewriter, const Node& node)>;

  // One pass over the graph. What is no longer read is removed.
  static void apply(Graph& graph, Rule rule);

  Graph& graph() { return graph_; }

  // A copy, since adding nodes moves them. Empty for an input, a constant or another operator.
  std::optional<Node> producer(ValueId value, std::string_view op = {});

  // Adds a copy of a node of one output that reads other inputs.
  ValueId repeat(Node node, std::vector<ValueId> inputs);

  // x itself where it already has the shape.
  ValueId reshape(ValueId x, const Dims& dims);

 private:
  explicit Rewriter(Graph& graph) : graph_(graph) {}

  Graph& graph_;
  std::vector<int> producers_;  // By value id, for the first `indexed_` nodes.
  int indexed_ = 0;
};

// A Map whose formula is one operation on its inputs and on constants.
struct SingleOperation {
  struct Operand {
    std::optional<ValueId> value;  // Empty for a constant inside the formula.
    std::optional<double> scalar;  // Set for any constant of one element.
  };

  ScalarOp op;
  std::vector<Operand> operands;
};
std::optional<SingleOperation> as_single_operation(const Graph& graph, const Node& node);

}  // namespace tael
