#include "compiler/token_grid.h"

#include <algorithm>

#include "ops/attention.h"
#include "ops/epilogue.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace tael {

std::optional<ValueId> key_bias_of(const Node& node) {
  return node.op == kAttention.name ? attention_inputs(node).bias : std::nullopt;
}

ValueId add_unmasked(Graph& graph, ValueId bias) {
  return add_map(graph, bias, [](Expr x) { return !(x <= x.like(kMaskedBias)); });
}

std::optional<TokenGrid> TokenGrid::find(const Graph& graph) {
  for (const Node& node : graph.nodes) {
    if (const auto bias = key_bias_of(node)) return TokenGrid(graph, graph.type(*bias).dims);
  }
  return std::nullopt;
}

bool TokenGrid::holds(ValueId value) const {
  const Dims& dims = graph_.type(value).dims;
  return dims.size() >= 3 && dims[0] == rows_ && dims[1] == length_;
}

bool TokenGrid::is_mask(ValueId value) const {
  return graph_.type(value).dims == Dims{rows_, length_, 1};
}

Dims TokenGrid::aligned_dims(const Node& node, ValueId input) const {
  Dims dims = graph_.type(input).dims;
  dims.insert(dims.begin(), graph_.type(node.outputs[0]).dims.size() - dims.size(), Dim(1));
  return dims;
}

bool TokenGrid::is_by_position(const Node& node, ValueId input) const {
  if (node.op != kMap.name || !holds(node.outputs[0]) || rows_ == 1 || length_ == 1) return false;
  const Dims dims = aligned_dims(node, input);
  return dims[0] == 1 && dims[1] != 1;
}

bool TokenGrid::is_token_wise(const Node& node) const {
  if (node.inputs.empty() || !holds(node.outputs[0])) return false;
  const auto is_held = [&](ValueId id) { return holds(id); };
  if (node.op == kMap.name) {
    const int rank = graph_.type(node.outputs[0]).rank();
    return std::ranges::any_of(node.inputs, is_held) &&
           std::ranges::all_of(node.inputs, [&](ValueId id) {
             if (holds(id)) return graph_.type(id).rank() == rank;
             const Dims dims = aligned_dims(node, id);
             return is_by_position(node, id) || (dims[0] == 1 && dims[1] == 1);
           });
  }
  if (!holds(node.inputs[0])) return false;
  if (is_linear(node) || node.op == kSoftmax.name || node.op == kReshape.name) return true;
  if (node.op == kLayerNorm.name)
    return std::ranges::none_of(std::span(node.inputs).subspan(1), is_held);
  const bool has_axis =
      node.op == kSlice.name || node.op == kConcat.name || node.op == kReduce.name;
  return has_axis && node.get<int64_t>("axis") >= 2 && std::ranges::all_of(node.inputs, is_held);
}

bool TokenGrid::is_masked_attention(const Node& node) const {
  const std::optional<ValueId> bias = key_bias_of(node);
  return bias && holds(*bias);
}

}  // namespace tael
