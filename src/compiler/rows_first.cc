#include "compiler/rows_first.h"

#include <algorithm>

#include "compiler/views.h"
#include "ops/attention.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"

namespace tael {
namespace {

// The [rows, length, columns] value of which this [length, rows, columns] one is a transpose.
std::optional<ValueId> rows_first_source(Rewriter& rewriter, ValueId value) {
  const Dims dims = rewriter.graph().type(value).dims;
  if (dims.size() != 3 || dims[0] == 1 || dims[1] == 1) return std::nullopt;
  const View view = trace_view(rewriter, value);
  if (view.offset != 0 || product(rewriter.graph().type(view.source).dims) != product(dims) ||
      !view.walks({{dims[0], dims[2]}, {dims[1], dims[0] * dims[2]}, {dims[2], 1}}))
    return std::nullopt;
  return rewriter.reshape(view.source, {dims[1], dims[0], dims[2]});
}

}  // namespace

std::optional<ValueId> keep_rows_first(Rewriter& rewriter, const Node& node) {
  Graph& graph = rewriter.graph();
  const bool has_axis = node.op == kSlice.name || node.op == kReduce.name;
  if (!has_axis && node.op != kMap.name && node.op != kLayerNorm.name) return std::nullopt;
  const Dims dims = graph.type(node.outputs[0]).dims;
  if (dims.size() != 3 || dims[0].mentions(kBatchSymbol) || !dims[1].mentions(kBatchSymbol) ||
      std::ranges::none_of(node.inputs,
                           [&](ValueId id) { return rows_first_source(rewriter, id).has_value(); }))
    return std::nullopt;
  if (std::ranges::count(graph.nodes, kAttention.name, &Node::op) == 0) return std::nullopt;

  Node moved = node;
  for (ValueId& input : moved.inputs) {
    Dims own = graph.type(input).dims;
    if (own.size() < 2) continue;
    own.insert(own.begin(), 3 - own.size(), Dim(1));
    const std::optional<ValueId> source = rows_first_source(rewriter, input);
    input = source ? *source : add_transpose(graph, rewriter.reshape(input, own), {1, 0, 2});
  }
  if (has_axis && node.get<int64_t>("axis") < 2) moved.set("axis", 1 - node.get<int64_t>("axis"));
  return add_transpose(graph, rewriter.repeat(moved, moved.inputs), {1, 0, 2});
}

}  // namespace tael
