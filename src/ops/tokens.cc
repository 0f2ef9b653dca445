#include "ops/tokens.h"

#include <algorithm>

namespace tael {
namespace {

void evaluate_live_tokens(const Node& /*node*/, const OpCall& call) {
  const Shape& shape = call.inputs[0].shape;
  const auto* live = static_cast<const uint8_t*>(call.inputs[0].data);
  const auto starts = call.outputs[0].values<int64_t>();
  auto* positions = static_cast<int64_t*>(call.outputs[1].data);
  int64_t count = 0;
  for (int64_t row = 0; row < shape[0]; ++row) {
    starts[row] = count;
    for (int64_t at = row * shape[1]; at < (row + 1) * shape[1]; ++at) {
      if (live[at] != 0) positions[count++] = at;
    }
  }
  starts.back() = count;
}

void evaluate_unpack_tokens(const Node& /*node*/, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  const int64_t bytes = x.shape[1] * element_size(x.dtype);
  auto* out = static_cast<std::byte*>(call.outputs[0].data);
  std::fill_n(out, byte_size(x.dtype, call.outputs[0].shape), std::byte{0});
  const auto* token = static_cast<const std::byte*>(x.data);
  for (const int64_t position : call.inputs[1].values<int64_t>()) {
    std::copy_n(token, bytes, out + position * bytes);
    token += bytes;
  }
}

// Their safety rests on the values of their inputs, which no check of a file could vouch for.
std::vector<TensorType> refuse_from_file(Graph& /*graph*/, const Node& node) {
  fail(ErrorCode::InvalidModel, "{} cannot be part of a stored model", node.op);
}

}  // namespace

const OpDef kLiveTokens{"LiveTokens", refuse_from_file, evaluate_live_tokens};
const OpDef kUnpackTokens{"UnpackTokens", refuse_from_file, evaluate_unpack_tokens};

TokenIndex add_live_tokens(Graph& graph, ValueId live, const Dim& tokens) {
  const Dim rows = graph.type(live).dims[0];
  const TokenIndex index{graph.add_value({DType::I64, {rows + 1}}),
                         graph.add_value({DType::I64, {tokens}})};
  graph.nodes.push_back({"LiveTokens", {live}, {}, {index.starts, index.positions}});
  return index;
}

ValueId add_unpack_tokens(Graph& graph, ValueId x, ValueId positions, Dims dims) {
  const ValueId result = graph.add_value({graph.type(x).dtype, std::move(dims)});
  graph.nodes.push_back({"UnpackTokens", {x, positions}, {}, {result}});
  return result;
}

}  // namespace tael
