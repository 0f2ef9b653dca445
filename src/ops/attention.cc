#include "ops/attention.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/sums.h"

namespace tael {
namespace {

enum Operand { kQueries, kKeys, kValues, kBias, kStarts };

void check_operand(Graph& graph, const Node& node, int input, int64_t first_column, int64_t width) {
  const bool packed = node.inputs.size() > kStarts;
  const TensorType& type = graph.type(node.inputs[input]);
  const bool right_rank =
      type.rank() == (packed ? 2 : 3) || (input == kQueries && type.rank() == 3);
  check_model(type.dtype == DType::F32 && right_rank && first_column >= 0 &&
                  checked_add(first_column, width) <= type.dims.back().constant(),
              "attention cannot take its heads from {}", graph.describe(type));
  const Dims& keys = graph.type(node.inputs[kKeys]).dims;
  if (input != kQueries) {
    for (int axis = 0; axis + 1 < type.rank(); ++axis) unify(graph, type.dims[axis], keys[axis]);
  } else if (packed && type.rank() == 3) {
    unify(graph, type.dims[0] + 1, graph.type(node.inputs[kStarts]).dims[0]);
  } else {
    unify(graph, type.dims[0], keys[0]);
  }
}

std::vector<TensorType> infer_attention(Graph& graph, const Node& node) {
  check_model(node.inputs.size() > kValues && node.inputs.size() <= kStarts + 1,
              "attention takes queries, keys, values and perhaps a bias");
  if (node.inputs.size() > kStarts) {
    const auto makes_starts = [&](const Node& other) {
      return other.op == "LiveTokens" && other.outputs[0] == node.inputs[kStarts];
    };
    check_model(std::ranges::any_of(graph.nodes, makes_starts),
                "packed attention needs the starts that LiveTokens gives");
  }
  const AttentionShape shape = attention_shape(node);
  check_model(shape.heads > 0 && shape.head_width > 0, "attention needs a head");
  const int64_t width = checked_multiply(shape.heads, shape.head_width);
  check_operand(graph, node, kKeys, shape.key_column, width);
  check_operand(graph, node, kValues, shape.value_column, width);
  check_operand(graph, node, kQueries, shape.query_column, width);
  if (node.inputs.size() > kBias) {
    check_operand(graph, node, kBias, 0, 1);
    unify(graph, graph.type(node.inputs[kBias]).dims.back(), 1);
  }
  TensorType result = graph.type(node.inputs[kQueries]);
  result.dims.back() = width;
  return {result};
}

const float* token_at(const TensorView& operand, int64_t token, int64_t column) {
  return operand.values<float>().data() + token * operand.shape[operand.shape.rank() - 1] + column;
}

void attend(const AttentionShape& shape, const OpCall& call, int64_t query, int64_t head,
            const std::vector<int64_t>& keys) {
  const int64_t column = head * shape.head_width;
  const float* q = token_at(call.inputs[kQueries], query, shape.query_column + column);
  std::vector<float> weights;
  float largest = -math::infinity<float>();
  for (const int64_t key : keys) {
    const float* k = token_at(call.inputs[kKeys], key, shape.key_column + column);
    const float bias = call.inputs.size() > kBias ? *token_at(call.inputs[kBias], key, 0) : 0.0F;
    weights.push_back(dot_in_runs(q, k, 1, shape.head_width, call.run_length) *
                          static_cast<float>(shape.scale) +
                      bias);
    largest = math::maximum(largest, weights.back());
  }
  for (float& weight : weights) weight = math::exp(weight - largest);
  const auto sum =
      interleaved_sum<float>(std::ssize(weights), [&](int64_t at) { return weights[at]; });
  for (float& weight : weights) weight /= sum;

  float* out = call.outputs[0].values<float>().data() + query * shape.width() + column;
  std::vector<float> values(keys.size());
  for (int64_t part = 0; part < shape.head_width; ++part) {
    std::ranges::transform(keys, values.begin(), [&](int64_t key) {
      return *token_at(call.inputs[kValues], key, shape.value_column + column + part);
    });
    out[part] = dot_in_runs(weights.data(), values.data(), 1, std::ssize(keys), call.run_length);
  }
}

void evaluate_attention(const Node& node, const OpCall& call) {
  const AttentionShape shape = attention_shape(node);
  for (int64_t row = 0; row < attention_rows(call); ++row) {
    const TokenRange keys = tokens_of_row(call, kKeys, row);
    std::vector<int64_t> visible;
    for (int64_t key = keys.first; key < keys.first + keys.count; ++key) {
      const bool masked =
          call.inputs.size() > kBias && *token_at(call.inputs[kBias], key, 0) <= kMaskedBias;
      if (!masked) visible.push_back(key);
    }
    const TokenRange queries = tokens_of_row(call, kQueries, row);
    for (int64_t query = queries.first; query < queries.first + queries.count; ++query) {
      for (int64_t head = 0; head < shape.heads; ++head) attend(shape, call, query, head, visible);
    }
  }
}

std::optional<int> carry_attention_axis(const Graph& /*graph*/, const Node& node, int input,
                                        int axis, int /*output*/) {
  const bool carried =
      node.inputs.size() <= kStarts && (axis == 0 || (axis == 1 && input == kQueries));
  return carried ? std::optional(axis) : std::nullopt;
}

}  // namespace

const OpDef kAttention{"Attention", infer_attention, evaluate_attention, carry_attention_axis};

ValueId add_attention(Graph& graph, const AttentionInputs& inputs, const AttentionShape& shape) {
  Node node{"Attention",
            {inputs.queries, inputs.keys, inputs.values},
            {{"heads", shape.heads},
             {"head_width", shape.head_width},
             {"scale", shape.scale},
             {"query_column", shape.query_column},
             {"key_column", shape.key_column},
             {"value_column", shape.value_column}}};
  if (inputs.bias) node.inputs.push_back(*inputs.bias);
  if (inputs.starts) node.inputs.push_back(*inputs.starts);
  return add_node(graph, std::move(node))[0];
}

AttentionInputs attention_inputs(const Node& node) {
  const auto optional = [&](size_t input) {
    return input < node.inputs.size() ? std::optional(node.inputs[input]) : std::nullopt;
  };
  return {node.inputs[kQueries], node.inputs[kKeys], node.inputs[kValues], optional(kBias),
          optional(kStarts)};
}

AttentionShape attention_shape(const Node& node) {
  return {node.get<int64_t>("heads"),      node.get<int64_t>("head_width"),
          node.get<double>("scale"),       node.get<int64_t>("query_column"),
          node.get<int64_t>("key_column"), node.get<int64_t>("value_column")};
}

int64_t attention_rows(const OpCall& call) {
  return call.inputs.size() > kStarts ? call.inputs[kStarts].shape[0] - 1
                                      : call.inputs[kKeys].shape[0];
}

TokenRange tokens_of_row(const OpCall& call, int input, int64_t row) {
  const Shape& shape = call.inputs[input].shape;
  if (shape.rank() == 3) return {row * shape[1], shape[1]};
  const auto starts = call.inputs[kStarts].values<int64_t>();
  return {starts[row], starts[row + 1] - starts[row]};
}

}  // namespace tael
