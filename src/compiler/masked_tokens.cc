#include "compiler/masked_tokens.h"

#include <algorithm>
#include <map>
#include <set>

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

// The inputs that the masks come from, and what is made of those alone by arithmetic and reshaping.
std::set<ValueId> find_mask_values(const Graph& graph, const TokenGrid& grid) {
  std::set<ValueId> behind_masks;
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    if (behind_masks.contains(node->outputs[0]))
      behind_masks.insert(node->inputs.begin(), node->inputs.end());
    if (const std::optional<ValueId> bias = key_bias_of(*node)) behind_masks.insert(*bias);
  }
  std::set<ValueId> masks;
  for (const Input& input : graph.inputs) {
    const bool holds_vectors = grid.token_axes(input.value) == 2 && !grid.is_mask(input.value);
    if (behind_masks.contains(input.value) && !holds_vectors) masks.insert(input.value);
  }
  const auto is_mask = [&](ValueId id) { return masks.contains(id); };
  const auto is_plain = [&](ValueId id) { return is_mask(id) || graph.constant(id) != nullptr; };
  for (const Node& node : graph.nodes) {
    if ((node.op == kMap.name || node.op == kReshape.name || node.op == kExpand.name) &&
        std::ranges::any_of(node.inputs, is_mask) && std::ranges::all_of(node.inputs, is_plain))
      masks.insert(node.outputs[0]);
  }
  return masks;
}

}  // namespace

void zero_masked_tokens(Graph& graph) {
  const auto grid = TokenGrid::find(graph);
  if (!grid) return;
  std::map<ValueId, ValueId> bias_behind;  // For the values that hold an encoder's tokens.
  // What the model itself puts at masked positions, such as -1e9 for a logit, must stay.
  std::set<ValueId> sees_mask = find_mask_values(graph, *grid);
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (grid->is_masked_attention(node) && is_self_attention(graph, *grid, uses, node))
      bias_behind[node.outputs[0]] = *key_bias_of(node);
    if (!grid->is_token_wise(node)) continue;
    for (const ValueId input : node.inputs) {
      if (bias_behind.contains(input)) bias_behind.emplace(node.outputs[0], bias_behind[input]);
      if (sees_mask.contains(input)) sees_mask.insert(node.outputs[0]);
    }
  }

  const auto holds_vectors = [&](ValueId id) {
    return grid->token_axes(id) == 2 && graph.type(id).rank() == 3;
  };
  for (Output& output : graph.outputs) {
    if (!bias_behind.contains(output.value) || sees_mask.contains(output.value) ||
        !is_float(graph.type(output.value).dtype) || !holds_vectors(output.value))
      continue;
    output.value = add_zeroed(graph, add_unmasked(graph, bias_behind[output.value]), output.value);
    if (!output.on_request)
      graph.facts.push_back({"masked tokens",
                             fmt::format("output '{}' is zero at masked positions", output.name),
                             true});
  }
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
