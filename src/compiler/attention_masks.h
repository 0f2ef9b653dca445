#pragma once

#include "compiler/score_axes.h"
#include "ops/attention.h"

// From what a model does to its scores before the softmax, to the masks and biases of an Attention.

namespace tael {

// Adds the F32 `operand` to the scores or, with a `fill`, puts that in their place wherever the
// Bool `operand` is `fills_where`.
struct ScoreStep {
  ScoreOperand operand;
  std::optional<double> fill;  // At most kMaskedBias.
  bool fills_where = false;
};

struct AttentionMasks {
  std::optional<ValueId> bias;
  std::optional<ValueId> outside_bias;
  std::optional<ValueId> score_bias;
  Band band;
  Keyless keyless = Keyless::Zeros;
};

// `scores` is [rows, heads, queries, keys], and `drops_nan` says that the model replaces NaN
// weights by zeros. Empty if no Attention gives a keyless query what these steps do.
std::optional<AttentionMasks> add_attention_masks(Rewriter& rewriter, std::vector<ScoreStep> steps,
                                                  const Dims& scores, bool drops_nan);

}  // namespace tael
