#pragma once

#include <optional>

#include "ir/graph.h"

namespace tael {

// Part of canonicalize. Where the tokens of masked self-attention reach an output, or are
// multiplied by a mask, it selects zero for the masked ones, so that nothing needs them.
void zero_masked_tokens(Graph& graph);

struct TokenSymbol {
  int index;
  Dim most;  // rows * length.
};

// Rewrites the layers around masked attention to run on the tokens that something reads, packed as
// ops/tokens.h describes. Changes no bit, and returns nothing if it changed nothing. Call it before
// `fuse`, and find the RowLayout before it: that stays true for every node that can reject a row.
std::optional<TokenSymbol> pack_tokens(Graph& graph);

}  // namespace tael
