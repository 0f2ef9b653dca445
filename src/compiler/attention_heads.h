#pragma once

#include "compiler/rewriter.h"

// From a model's queries, keys and values, which have an axis for heads before the one for tokens,
// to an Attention's, where each token has its heads side by side.

namespace tael {

// How the axes before a product's matrices divide into rows and heads.
struct HeadSplit {
  Dim rows;
  int64_t heads = 1;
  bool heads_first = false;
};

// A factor of one of attention's products: [leading axes..., tokens, width], or with those two
// exchanged if it is `transposed`.
struct HeadOperand {
  ValueId value = 0;
  bool transposed = false;
  Dim tokens;
  int64_t width = 0;
};

// Any split gives the same results. This is one that lets the values be read where they lie.
HeadSplit choose_head_split(Rewriter& rewriter, const Dims& leading, const HeadOperand& values);

// If both repeat each head for a group of neighbours, leaves them with one of each, and returns the
// size of a group. Otherwise it returns 1.
int64_t ungroup_heads(Rewriter& rewriter, const HeadSplit& split, HeadOperand& keys,
                      HeadOperand& values);

// Where an operand's heads lie in a [rows, tokens, columns] value.
struct Heads {
  ValueId value = 0;
  int64_t column = 0;
};

// Heads that are narrower than `width` are filled up with zeros.
Heads find_heads(Rewriter& rewriter, const HeadSplit& split, const HeadOperand& operand,
                 int64_t width);

// A Rewriter rule. Equal slices of a value that are joined along another axis are a transpose of
// it, which is how some models split and merge their heads.
std::optional<ValueId> transpose_for_joined_slices(Rewriter& rewriter, const Node& node);

// A Rewriter rule. A rotary embedding turns the halves (a, b) of each head into (-b, a), by two
// slices, a negation and a join. One reversal does that, with a sign that fuses into what follows.
std::optional<ValueId> reverse_rotated_halves(Rewriter& rewriter, const Node& node);

}  // namespace tael
