#include "compiler/keyless_queries.h"

#include <algorithm>
#include <map>

#include "compiler/simplify.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael {

bool may_attend_to_padding(const Node& node) {
  return node.op == kAttention.name && attention_inputs(node).bias &&
         attention_shape(node).keyless != Keyless::Zeros;
}

ValueId add_has_keyless(Graph& graph, const Node& attention, std::optional<ValueId> read) {
  const AttentionShape shape = attention_shape(attention);
  const ValueId bias = *attention_inputs(attention).bias;
  const Dim keys = graph.type(bias).dims[1];
  const Dim queries = graph.type(attention.inputs[0]).dims[1];
  const auto count = [&](ValueId marks) {
    return add_reduce(graph, add_cast(graph, marks, DType::F32), Reduction::Sum, 1);
  };
  ValueId masked = add_map(graph, bias, [](Expr x) { return x <= x.like(kMaskedBias); });
  if (!shape.band.is_bounded()) {
    const ValueId visible = add_map(graph, masked, [](Expr x) { return !x; });
    return add_map(graph, count(visible), [](Expr number) { return number < 1; });
  }

  // A band holds the query's own position, so a query has a key unless that one is masked.
  const bool is_first = shape.first_query == 0 && queries == 1;
  if (!is_first && !(keys - shape.first_query - queries).never_negative())
    return add_map(graph, count(masked), [](Expr number) { return number > -1; });
  if (queries != keys) masked = add_slice(graph, masked, 1, shape.first_query, queries);
  if (read) masked = add_map(graph, masked, *read, [](Expr a, Expr b) { return a & b; });
  return add_map(graph, count(masked), [](Expr number) { return number > 0; });
}

KeylessCheck::KeylessCheck(const Graph& graph) {
  if (std::ranges::none_of(graph.nodes, may_attend_to_padding)) return;
  masks_ = {.symbols = graph.symbols,
            .values = graph.values,
            .nodes = graph.nodes,
            .inputs = graph.inputs,
            .run_length = graph.run_length};
  for (const Node& node : graph.nodes) {
    if (may_attend_to_padding(node))
      masks_.outputs.push_back({"", add_has_keyless(masks_, node, std::nullopt)});
  }
  remove_redundant_nodes(masks_);
}

bool KeylessCheck::finds_any(std::span<const TensorView> inputs, Symbols symbols) const {
  std::map<ValueId, TensorView> known;
  const auto view_of = [&](ValueId id) {
    return masks_.constant(id) != nullptr ? masks_.constant(id)->view() : known.at(id);
  };
  for (size_t index = 0; index < masks_.inputs.size(); ++index)
    known.emplace(masks_.inputs[index].value, inputs[index]);
  std::vector<Tensor> results;
  for (const Node& node : masks_.nodes) {
    std::vector<TensorView> operands(node.inputs.size());
    std::ranges::transform(node.inputs, operands.begin(), view_of);
    std::vector<MutableTensorView> outputs;
    for (const ValueId id : node.outputs) {
      const TensorType& type = masks_.type(id);
      outputs.push_back(
          results.emplace_back(type.dtype, evaluate(type.dims, symbols)).mutable_view());
      known.emplace(id, outputs.back());
    }
    find_op(node.op).evaluate(node,
                              {operands, outputs, symbols, masks_.run_length, [](int, int64_t) {}});
  }
  return std::ranges::any_of(masks_.outputs, [&](const Output& output) {
    const TensorView rows = view_of(output.value);
    return std::ranges::count(rows.values<bool>(), true) > 0;
  });
}

}  // namespace tael
