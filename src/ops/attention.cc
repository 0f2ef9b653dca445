#include "ops/attention.h"

#include <algorithm>

#include "base/arithmetic.h"
#include "ops/sums.h"

namespace tael {
namespace {

constexpr int kRequiredOperands = 3;

// In the order of the inputs, and of the bits of the attribute "optional_inputs".
template <class Operands>
auto optional_operands(Operands& operands) {
  return std::array{&operands.bias, &operands.outside_bias, &operands.score_bias, &operands.starts,
                    &operands.positions};
}

// Release 0.1.0 wrote "heads", and had none of the attributes that follow the columns. Later nodes
// lack that name, so that it refuses them rather than overlook a band.
bool is_first_form(const Node& node) { return node.find("heads") != nullptr; }

void check_tokens(Graph& graph, const AttentionInputs& inputs, ValueId operand, bool is_query,
                  int64_t first_column, int64_t width) {
  const TensorType& type = graph.type(operand);
  const bool right_rank = type.rank() == (inputs.starts ? 2 : 3) || (is_query && type.rank() == 3);
  check_model(type.dtype == DType::F32 && right_rank && first_column >= 0 &&
                  checked_add(first_column, width) <= type.dims.back().constant(),
              "attention cannot take its heads from {}", graph.describe(type));
  const Dims& keys = graph.type(inputs.keys).dims;
  if (!is_query) {
    for (int axis = 0; axis + 1 < type.rank(); ++axis) unify(graph, type.dims[axis], keys[axis]);
  } else if (inputs.starts && type.rank() == 3) {
    unify(graph, type.dims[0] + 1, graph.type(*inputs.starts).dims[0]);
  } else {
    unify(graph, type.dims[0], keys[0]);
  }
}

void check_score_bias(Graph& graph, const Node& node, const AttentionInputs& inputs,
                      int64_t heads) {
  const TensorType& type = graph.type(*inputs.score_bias);
  check_model(type.dtype == DType::F32 && type.rank() == 4, "attention cannot add {} to its scores",
              graph.describe(type));
  const Dims& queries = graph.type(inputs.queries).dims;
  const Dim keys = padded_keys(graph, node);
  const Dims whole = queries.size() == 3
                         ? Dims{queries[0], heads, queries[1]}
                         : Dims{graph.type(*inputs.starts).dims[0] - 1, heads, keys};
  for (size_t axis = 0; axis < whole.size(); ++axis) {
    if (type.dims[axis] != 1) unify(graph, type.dims[axis], whole[axis]);
  }
  unify(graph, type.dims[3], keys);
}

std::vector<TensorType> infer_attention(Graph& graph, const Node& node) {
  const AttentionInputs inputs = attention_inputs(node);
  if (inputs.starts || inputs.positions) {
    const auto numbers_tokens = [&](const Node& other) {
      return other.op == "LiveTokens" && other.outputs[0] == inputs.starts &&
             other.outputs[1] == inputs.positions;
    };
    check_model(std::ranges::any_of(graph.nodes, numbers_tokens),
                "packed attention needs the starts that LiveTokens gives");
  }
  const AttentionShape shape = attention_shape(node);
  check_model(shape.heads > 0 && shape.head_width > 0, "attention needs a head");
  check_model(shape.group > 0 && shape.heads % shape.group == 0,
              "attention cannot put {} heads in groups of {}", shape.heads, shape.group);
  const int64_t width = checked_multiply(shape.heads, shape.head_width);
  check_tokens(graph, inputs, inputs.keys, false, shape.key_column, width / shape.group);
  check_tokens(graph, inputs, inputs.values, false, shape.value_column, width / shape.group);
  check_tokens(graph, inputs, inputs.queries, true, shape.query_column, width);
  for (const std::optional<ValueId>& bias : {inputs.bias, inputs.outside_bias}) {
    if (!bias) continue;
    check_tokens(graph, inputs, *bias, false, 0, 1);
    unify(graph, graph.type(*bias).dims.back(), 1);
  }
  if (inputs.score_bias) check_score_bias(graph, node, inputs, shape.heads);
  if (shape.first_query != 0) {
    for (const Dim& margin : {shape.first_query, padded_keys(graph, node) - shape.first_query})
      graph.require(margin, "attention's first query must lie among its keys");
  }
  TensorType result = graph.type(inputs.queries);
  result.dims.back() = width;
  return {result};
}

// A key that a query attends to.
struct AttendedKey {
  int64_t index;  // Among the row's tokens.
  int64_t place;  // In the sums.
  float bias;
};

std::vector<AttendedKey> attended_keys(const AttentionShape& shape, const AttentionCall& call,
                                       const TokenRange& keys, int64_t position) {
  std::vector<AttendedKey> attended;
  int64_t unmasked = 0;
  for (int64_t key = 0; key < keys.count; ++key) {
    const float bias = call.bias(keys.first + key);
    if (bias <= kMaskedBias) continue;
    if (shape.band.holds(position, keys.position(key))) attended.push_back({key, unmasked, bias});
    ++unmasked;
  }
  if (!attended.empty() || shape.keyless == Keyless::Zeros) return attended;
  for (int64_t key = 0; key < keys.count; ++key) {
    attended.push_back({key, key,
                        shape.band.holds(position, keys.position(key))
                            ? call.bias(keys.first + key)
                            : call.outside_bias(keys.first + key)});
  }
  return attended;
}

// Turns scores into weights. Both have a place for each key up to the last that is attended to.
void weigh(std::span<const AttendedKey> keys, std::vector<float>& scores, Keyless keyless) {
  float largest = -math::infinity<float>();
  for (const AttendedKey& key : keys) largest = math::maximum(largest, scores[key.place]);
  for (const AttendedKey& key : keys) scores[key.place] = math::exp(scores[key.place] - largest);
  const auto sum =
      interleaved_sum<float>(std::ssize(scores), [&](int64_t at) { return scores[at]; });
  const bool dropped = keyless == Keyless::AllKeysWithoutNan && math::is_nan(sum);
  for (const AttendedKey& key : keys) scores[key.place] = dropped ? 0 : scores[key.place] / sum;
}

void attend_row(const AttentionShape& shape, const AttentionSlots& slots, const OpCall& raw,
                const AttentionCall& call, int64_t row) {
  const TokenRange keys = call.tokens(slots.keys, row);
  const TokenRange queries = call.tokens(slots.queries, row);
  for (int64_t query = 0; query < queries.count; ++query) {
    const int64_t position = queries.position(query);
    const std::vector<AttendedKey> attended =
        attended_keys(shape, call, keys, shape.first_query.evaluate(raw.symbols) + position);
    const int64_t places = attended.empty() ? 0 : attended.back().place + 1;
    for (int64_t head = 0; head < shape.heads; ++head) {
      const int64_t column = head * shape.head_width;
      const int64_t shared = head / shape.group * shape.head_width;
      const auto q = call.operand(slots.queries, queries.first, shape.query_column + column);
      const auto k = call.operand(slots.keys, keys.first, shape.key_column + shared);
      const auto v = call.operand(slots.values, keys.first, shape.value_column + shared);

      std::vector<float> weights(places);
      for (const AttendedKey& key : attended) {
        float& score = weights[key.place];
        score = dot_in_runs(q[query], k[key.index], 1, shape.head_width, raw.run_length) *
                    static_cast<float>(shape.scale) +
                key.bias;
        if (slots.score_bias)
          score += call.score_bias(row, head)[position][keys.position(key.index)];
      }
      weigh(attended, weights, shape.keyless);

      float* out =
          raw.outputs[0].values<float>().data() + (queries.first + query) * shape.width() + column;
      std::vector<float> values(places);
      for (int64_t part = 0; part < shape.head_width; ++part) {
        for (const AttendedKey& key : attended) values[key.place] = v[key.index][part];
        out[part] = dot_in_runs(weights.data(), values.data(), 1, places, raw.run_length);
        if (shape.band.is_bounded()) out[part] += 0.0F;
      }
    }
  }
}

void evaluate_attention(const Node& node, const OpCall& raw) {
  const AttentionShape shape = attention_shape(node);
  const AttentionSlots slots = attention_slots(node);
  const AttentionCall call(slots, raw,
                           slots.starts ? node.get<Dims>("padded_keys")[0].evaluate(raw.symbols)
                                        : raw.inputs[slots.keys].shape[1]);
  for (int64_t row = 0; row < call.rows(); ++row) attend_row(shape, slots, raw, call, row);
}

// A band treats each query in its own way, so it does not carry their axis.
std::optional<int> carry_attention_axis(const Graph& /*graph*/, const Node& node, int input,
                                        int axis, int /*output*/) {
  const AttentionSlots slots = attention_slots(node);
  if (slots.starts) return std::nullopt;
  if (axis == 0) return 0;
  const bool along_queries =
      (input == slots.queries && axis == 1) || (input == slots.score_bias && axis == 2);
  return along_queries && !attention_shape(node).band.is_bounded() ? std::optional(1)
                                                                   : std::nullopt;
}

}  // namespace

const OpDef kAttention{"Attention", infer_attention, evaluate_attention, carry_attention_axis};

Node attention_node(const AttentionInputs& inputs, const AttentionShape& shape) {
  Node node{"Attention",
            {inputs.queries, inputs.keys, inputs.values},
            {{"query_heads", shape.heads},
             {"head_width", shape.head_width},
             {"scale", shape.scale},
             {"query_column", shape.query_column},
             {"key_column", shape.key_column},
             {"value_column", shape.value_column},
             {"group", shape.group},
             {"before", shape.band.before},
             {"after", shape.band.after},
             {"first_query", Dims{shape.first_query}},
             {"keyless", static_cast<int64_t>(shape.keyless)}}};
  int64_t present = 0;
  for (int bit = 0; const std::optional<ValueId>* input : optional_operands(inputs)) {
    if (*input) node.inputs.push_back(**input);
    present |= int64_t{input->has_value()} << bit++;
  }
  node.set("optional_inputs", present);
  return node;
}

ValueId add_attention(Graph& graph, const AttentionInputs& inputs, const AttentionShape& shape) {
  return add_node(graph, attention_node(inputs, shape))[0];
}

AttentionSlots attention_slots(const Node& node) {
  const int64_t present = is_first_form(node) ? int64_t{node.inputs.size() > kRequiredOperands}
                                              : node.get<int64_t>("optional_inputs");
  AttentionSlots slots{0, 1, 2};
  int count = kRequiredOperands;
  for (int bit = 0; std::optional<int> * slot : optional_operands(slots)) {
    if ((present >> bit++ & 1) != 0) *slot = count++;
  }
  expect_inputs(node, count);
  return slots;
}

AttentionInputs attention_inputs(const Node& node) {
  const AttentionSlots slots = attention_slots(node);
  const auto at = [&](std::optional<int> slot) {
    return slot ? std::optional(node.inputs[*slot]) : std::nullopt;
  };
  return {node.inputs[slots.queries], node.inputs[slots.keys],
          node.inputs[slots.values],  at(slots.bias),
          at(slots.outside_bias),     at(slots.score_bias),
          at(slots.starts),           at(slots.positions)};
}

AttentionShape attention_shape(const Node& node) {
  AttentionShape shape{node.get<int64_t>(is_first_form(node) ? "heads" : "query_heads"),
                       node.get<int64_t>("head_width"),
                       node.get<double>("scale"),
                       node.get<int64_t>("query_column"),
                       node.get<int64_t>("key_column"),
                       node.get<int64_t>("value_column")};
  if (is_first_form(node)) return shape;
  const auto up_to = [&](std::string_view name, int64_t most) {
    const int64_t number = node.get<int64_t>(name);
    check_model(number >= 0 && number <= most, "attention's '{}' cannot be {}", name, number);
    return number;
  };
  shape.group = node.get<int64_t>("group");
  shape.band = {up_to("before", Band::kUnbounded), up_to("after", Band::kUnbounded)};
  const Dims& first_query = node.get<Dims>("first_query");
  check_model(first_query.size() == 1, "attention has one first query");
  shape.first_query = first_query[0];
  shape.keyless =
      static_cast<Keyless>(up_to("keyless", static_cast<int64_t>(Keyless::AllKeysWithoutNan)));
  return shape;
}

Dim padded_keys(const Graph& graph, const Node& node) {
  const AttentionInputs inputs = attention_inputs(node);
  return inputs.starts ? node.get<Dims>("padded_keys")[0] : graph.type(inputs.keys).dims[1];
}

int64_t AttentionCall::rows() const {
  return slots_.starts ? call_.inputs[*slots_.starts].shape[0] - 1
                       : call_.inputs[slots_.keys].shape[0];
}

TokenRange AttentionCall::tokens(int slot, int64_t row) const {
  const Shape& shape = call_.inputs[slot].shape;
  if (shape.rank() == 3) return {row * shape[1], shape[1]};
  const auto* starts = static_cast<const int64_t*>(call_.inputs[*slots_.starts].data);
  const auto* positions = static_cast<const int64_t*>(call_.inputs[*slots_.positions].data);
  return {starts[row], starts[row + 1] - starts[row], positions + starts[row], row * padded_keys_};
}

AttentionCall::Lines AttentionCall::operand(int slot, int64_t token, int64_t column) const {
  const TensorView& view = call_.inputs[slot];
  const int64_t stride = view.shape[view.shape.rank() - 1];
  return {static_cast<const float*>(view.data) + token * stride + column, stride};
}

AttentionCall::Lines AttentionCall::score_bias(int64_t row, int64_t head) const {
  if (!slots_.score_bias) return {};
  const TensorView& view = call_.inputs[*slots_.score_bias];
  const Shape& shape = view.shape;
  const int64_t matrix = (shape[0] == 1 ? 0 : row) * shape[1] + (shape[1] == 1 ? 0 : head);
  return {static_cast<const float*>(view.data) + matrix * shape[2] * shape[3],
          shape[2] == 1 ? 0 : shape[3]};
}

float AttentionCall::bias(int64_t token) const {
  return slots_.bias ? static_cast<const float*>(call_.inputs[*slots_.bias].data)[token] : 0.0F;
}

float AttentionCall::outside_bias(int64_t token) const {
  return slots_.outside_bias
             ? static_cast<const float*>(call_.inputs[*slots_.outside_bias].data)[token]
             : -math::infinity<float>();
}

}  // namespace tael
