#pragma once

#include "compiler/score_axes.h"
#include "ops/attention.h"

// Finds out what a term that is added to attention's scores depends on, however it was written.
//
// The term's element-wise arithmetic is followed back to inputs, constants and ranges, and is
// simplified for one interval of `key - query` at a time. Within an interval, a comparison of the
// two positions is a constant, and so is a triangular table; where one is not, the interval is
// split. If no interval's formula then mentions the query or the head, and all but the one around
// zero hide every key, the term is a bias for each key together with a band.

namespace tael {

// A term's value for each key, as [rows or 1, keys or 1, 1].
struct KeyTerm {
  ValueId value = 0;
  std::vector<float> possible;  // All that it can be. Empty if that is not known.
};

struct BandedTerm {
  Band band;
  KeyTerm inside;
  KeyTerm outside;  // At most kMaskedBias. Without a band, the same as `inside`.
};

struct MaskAnalysis {
  std::optional<BandedTerm> banded;  // Empty if the term takes a number for each score.
  // Whether it draws on a very low constant or straight on an input, as a learned bias does not.
  bool may_hide_keys = false;
};

// The term is F32.
MaskAnalysis analyse_mask(Rewriter& rewriter, const ScoreOperand& term);

}  // namespace tael
