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

int TokenGrid::token_axes(ValueId value) const {
  const Dims& dims = graph_.type(value).dims;
  if (dims.size() >= 3 && dims[0] == rows_ && dims[1] == length_) return 2;
  if (dims.size() >= 4 && dims[0] == rows_ && dims[1] == 1 && dims[2] == length_) return 3;
  return dims.size() >= 2 && dims[0] == rows_ * length_ && length_ != 1 && rows_ != 1 ? 1 : 0;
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
  const int axes = token_axes(node.outputs[0]);
  if (node.op != kMap.name || axes < 2 || rows_ == 1 || length_ == 1) return false;
  const Dims dims = aligned_dims(node, input);
  return dims[0] == 1 && dims[axes - 1] != 1;
}

bool TokenGrid::is_token_wise(const Node& node) const {
  const int axes = token_axes(node.outputs[0]);
  if (node.inputs.empty() || axes == 0) return false;
  if (node.op == kReshape.name) return holds(node.inputs[0]);
  const auto is_alike = [&](ValueId id) {
    return token_axes(id) == axes && graph_.type(id).rank() == graph_.type(node.outputs[0]).rank();
  };
  if (node.op == kMap.name) {
    const auto is_shared = [&](ValueId id) {
      const Dims dims = aligned_dims(node, id);
      return !holds(id) && (is_by_position(node, id) || product(std::span(dims).first(axes)) == 1);
    };
    return std::ranges::any_of(node.inputs, is_alike) &&
           std::ranges::all_of(node.inputs,
                               [&](ValueId id) { return is_alike(id) || is_shared(id); });
  }
  if (!is_alike(node.inputs[0])) return false;
  if (is_linear(node) || node.op == kSoftmax.name || node.op == kLayerNorm.name) return true;
  const bool has_axis =
      node.op == kSlice.name || node.op == kConcat.name || node.op == kReduce.name;
  return has_axis && node.get<int64_t>("axis") >= axes &&
         std::ranges::all_of(node.inputs, is_alike);
}

bool TokenGrid::is_masked_attention(const Node& node) const {
  const std::optional<ValueId> bias = key_bias_of(node);
  return bias && token_axes(*bias) == 2;
}

}  // namespace tael
