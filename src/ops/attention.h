#pragma once

#include "ops/op.h"

// Multi-head attention in F32; docs/internals/numerics.md has the steps. The passes make it from
// MatMul and Softmax.

namespace tael {

// A key whose bias is this or less is masked: it is skipped, not weighted by zero.
constexpr float kMaskedBias = -10000;

struct AttentionShape {
  int64_t heads = 1;
  int64_t head_width = 1;
  double scale = 1;

  // The column at which the heads start in each operand, so that one projection can hold all three.
  int64_t query_column = 0;
  int64_t key_column = 0;
  int64_t value_column = 0;

  int64_t width() const { return heads * head_width; }
};

struct AttentionInputs {
  ValueId queries = 0;          // [rows, queries, columns].
  ValueId keys = 0;             // [rows, keys, columns].
  ValueId values = 0;           // [rows, keys, columns].
  std::optional<ValueId> bias;  // [rows, keys, 1], added to every score for that key.

  // Only after pack_tokens, and never in an engine file: LiveTokens' I64 [rows + 1]. The keys,
  // values and bias are then packed as [tokens, columns], and so are the queries if they have two
  // axes.
  std::optional<ValueId> starts;
};

// Attention: takes those inputs in that order, and gives the queries' shape with `width` columns. A
// query with no key to attend to gives zeros.
extern const OpDef kAttention;
ValueId add_attention(Graph& graph, const AttentionInputs& inputs, const AttentionShape& shape);

AttentionInputs attention_inputs(const Node& node);
AttentionShape attention_shape(const Node& node);

// Which tokens, counted through the whole operand, belong to one row.
struct TokenRange {
  int64_t first = 0;
  int64_t count = 0;
};
int64_t attention_rows(const OpCall& call);
TokenRange tokens_of_row(const OpCall& call, int input, int64_t row);

}  // namespace tael
