#pragma once

#include "ops/op.h"

// Multi-head attention in F32; docs/internals/numerics.md has the steps. The passes make it from
// MatMul and Softmax.
//
// A key is *visible* to a query if it is not masked and lies in the query's band. A query attends
// to its visible keys alone, so kernels may skip the others. A query that has none is *keyless*.

namespace tael {

// A key whose bias is this or less is masked: it is skipped, not weighted by zero.
constexpr float kMaskedBias = -10000;

// How many positions before and after its own a query may see. Causal attention has after = 0.
struct Band {
  static constexpr int64_t kUnbounded = int64_t{1} << 30;

  int64_t before = kUnbounded;
  int64_t after = kUnbounded;

  bool is_bounded() const { return before < kUnbounded || after < kUnbounded; }
  bool holds(int64_t query, int64_t key) const {
    return query - key <= before && key - query <= after;
  }
};

// What a keyless query gives. Engine files store these numbers.
enum class Keyless : uint8_t {
  Zeros,
  // It attends to every key of its row, as the model's own arithmetic does. A key in its band has
  // its `bias`, and any other its `outside_bias`. Scores that are all -infinity give NaN.
  AllKeys,
  // The same, but weights that are NaN count as +0. That holds for every query, keyless or not.
  AllKeysWithoutNan,
};

struct AttentionShape {
  int64_t heads = 1;
  int64_t head_width = 1;
  double scale = 1;

  // The column at which the heads start in each operand, so that one projection can hold all three.
  int64_t query_column = 0;
  int64_t key_column = 0;
  int64_t value_column = 0;

  // So many heads of queries share one of keys and values: head h reads their head h / group.
  int64_t group = 1;

  Band band;
  Dim first_query;  // For the band, the position of a row's first query. Its first key has 0.
  Keyless keyless = Keyless::Zeros;

  int64_t width() const { return heads * head_width; }
};

// Each input as a T: a value of the graph, or a place among the node's inputs.
template <class T>
struct AttentionOperands {
  T queries = 0;          // [rows, queries, columns].
  T keys = 0;             // [rows, keys, columns].
  T values = 0;           // [rows, keys, columns].
  std::optional<T> bias;  // [rows, keys, 1], added to every score for that key.

  // [rows, keys, 1], which only keyless queries read. Without it, it is -infinity.
  std::optional<T> outside_bias;

  // [rows or 1, heads or 1, queries or 1, keys], added to the scores. It is plain arithmetic, and
  // no value of it masks a key.
  std::optional<T> score_bias;

  // Only after pack_tokens, and never in an engine file: LiveTokens' two outputs. The keys, the
  // values and their two biases are then packed as [tokens, columns], and so are the queries if
  // they have two axes. The band and the score bias still go by a token's position in its padded
  // row, which is positions[token] - row * padded_keys(). Where keyless queries attend to all keys,
  // a row in which one is read has all its tokens.
  std::optional<T> starts;
  std::optional<T> positions;
};
using AttentionInputs = AttentionOperands<ValueId>;
using AttentionSlots = AttentionOperands<int>;

// Attention: takes those inputs in that order, and gives the queries' shape with `width` columns.
extern const OpDef kAttention;
Node attention_node(const AttentionInputs& inputs, const AttentionShape& shape);
ValueId add_attention(Graph& graph, const AttentionInputs& inputs, const AttentionShape& shape);

AttentionInputs attention_inputs(const Node& node);
AttentionSlots attention_slots(const Node& node);
AttentionShape attention_shape(const Node& node);

// How many keys a row has before any packing.
Dim padded_keys(const Graph& graph, const Node& node);

// The tokens of one operand that belong to one row.
struct TokenRange {
  int64_t first = 0;  // Counted through the whole operand.
  int64_t count = 0;
  const int64_t* positions = nullptr;  // Theirs, if they are packed.
  int64_t row_start = 0;

  // Where the row's token number `index` lies in the padded row.
  int64_t position(int64_t index) const {
    return positions == nullptr ? index : positions[index] - row_start;
  }
};

// Finds the parts of one call's operands, and allocates nothing.
class AttentionCall {
 public:
  AttentionCall(const AttentionSlots& slots, const OpCall& call, int64_t padded_keys)
      : slots_(slots), call_(call), padded_keys_(padded_keys) {}

  int64_t rows() const;
  TokenRange tokens(int slot, int64_t row) const;

  // Lines of floats, `stride` apart.
  struct Lines {
    const float* data = nullptr;
    int64_t stride = 0;

    const float* operator[](int64_t line) const { return data + line * stride; }
  };
  // A line for each token, from this one and this column on.
  Lines operand(int slot, int64_t token, int64_t column) const;
  // A line for each position of a query. Null if there is no score bias.
  Lines score_bias(int64_t row, int64_t head) const;

  float bias(int64_t token) const;
  float outside_bias(int64_t token) const;

 private:
  const AttentionSlots& slots_;
  const OpCall& call_;
  int64_t padded_keys_;
};

}  // namespace tael
