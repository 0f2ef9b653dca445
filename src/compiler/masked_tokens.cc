#include "compiler/masked_tokens.h"

#include <algorithm>
#include <map>

#include "compiler/rewriter.h"
#include "compiler/token_grid.h"
#include "compiler/uses.h"
#include "ops/epilogue.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

ValueId add_zeroed(Graph& graph, ValueId keep, ValueId x) {
  return add_map(graph, keep, x, [](Expr condition, Expr element) {
    return select(condition, element, element.like(0));
  });
}

// Whether the queries and the keys are projections of the same tokens.
bool is_self_attention(const Graph& graph, const TokenGrid& grid, const Uses& uses,
                       const Node& attention) {
  const auto before_reshape = [&](ValueId id) {
    const int producer = uses.producer(id);
    return producer != Uses::kNone && graph.nodes[producer].op == kReshape.name
               ? graph.nodes[producer].inputs[0]
               : id;
  };
  // Steps such as a rotary embedding may lie between the projection and the attention.
  const auto origin = [&](const ValueId operand) {
    for (ValueId id = operand; uses.producer(id) != Uses::kNone;) {
      const Node& node = graph.nodes[uses.producer(id)];
      if (is_linear(node)) return before_reshape(node.inputs[0]);
      if (!grid.is_token_wise(node)) break;
      id = *std::ranges::find_if(node.inputs, [&](ValueId input) { return grid.holds(input); });
    }
    return operand;
  };
  return origin(attention.inputs[0]) == origin(attention.inputs[1]);
}

}  // namespace

void zero_masked_tokens(Graph& graph) {
  const auto grid = TokenGrid::find(graph);
  if (!grid) return;
  std::map<ValueId, ValueId> bias_behind;  // For the values that hold an encoder's tokens.
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (grid->is_masked_attention(node) && is_self_attention(graph, *grid, uses, node))
      bias_behind[node.outputs[0]] = *key_bias_of(node);
    if (!grid->is_token_wise(node)) continue;
    for (const ValueId input : node.inputs) {
      if (bias_behind.contains(input)) bias_behind.emplace(node.outputs[0], bias_behind[input]);
    }
  }

  const auto holds_vectors = [&](ValueId id) {
    return grid->token_axes(id) == 2 && graph.type(id).rank() == 3;
  };
  Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    const auto operation = as_single_operation(graph, node);
    if (!operation || operation->op != ScalarOp::Multiply || node.inputs.size() != 2)
      return std::nullopt;
    const size_t side = bias_behind.contains(node.inputs[0]) ? 0 : 1;
    const ValueId factor = node.inputs[1 - side];
    if (!bias_behind.contains(node.inputs[side]) || bias_behind.contains(factor) ||
        !grid->is_mask(factor) || !holds_vectors(node.inputs[side]))
      return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    inputs[side] = add_zeroed(graph, add_cast(graph, factor, DType::Bool), inputs[side]);
    return rewriter.repeat(node, inputs);
  });
}

}  // namespace tael
