#pragma once

#include "compiler/score_axes.h"
#include "ops/attention.h"

// From what a model does to its scores before the softmax, to the masks and biases of an Attention.

namespace tael {

// Adding a number that is this low leaves nothing of a score, so it is as good as replacing it.
constexpr double kAbsorbingBias = -1e30;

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

struct ScoreSteps {
  std::vector<ScoreStep> steps;
  std::optional<double> floor;  // Then the scores are raised to this, which absorbs any of them.
  bool drops_nan = false;       // And the weights that are NaN are replaced by zeros.
};

// `scores` is [rows, heads, queries, keys]. Empty if no Attention gives a keyless query what these
// steps do.
std::optional<AttentionMasks> add_attention_masks(Rewriter& rewriter, ScoreSteps model,
                                                  const Dims& scores);

}  // namespace tael
