#pragma once

#include <optional>

#include "ir/graph.h"

namespace tael {

struct TokenSymbol {
  int index;
  Dim most;  // rows * length.
};

// Rewrites the layers around masked attention to run on the tokens that something reads, packed as
// ops/tokens.h describes. Changes no bit, and returns nothing if it changed nothing. Call it before
// `fuse`, and find the RowLayout before it: that stays true for every node that can reject a row.
std::optional<TokenSymbol> pack_tokens(Graph& graph);

}  // namespace tael
