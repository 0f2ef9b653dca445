#pragma once

#include "ops/op.h"

// Moving between [rows, length, columns] and the packed [tokens, columns], which leaves padding
// out. Only pack_tokens makes these nodes, inside a backend, so no engine file holds them.

namespace tael {

// LiveTokens(live: Bool [rows, length, 1]) numbers the live tokens in order. Its outputs:
struct TokenIndex {
  ValueId starts;  // I64 [rows + 1]: the number of each row's first token, then the count of all.
  ValueId positions;  // I64 [tokens]: row * length + position, for each.
};
// `tokens` is a symbol of its own, which no input fixes. A backend plans for rows * length, and
// sets the symbol to the last of the starts once this node has run.
extern const OpDef kLiveTokens;
TokenIndex add_live_tokens(Graph& graph, ValueId live, const Dim& tokens);

// UnpackTokens(x [tokens, columns], positions) gives `dims`, [rows, length, columns], with
// zeros where there is no token. Packing is a Gather.
extern const OpDef kUnpackTokens;
ValueId add_unpack_tokens(Graph& graph, ValueId x, ValueId positions, Dims dims);

}  // namespace tael
