#pragma once

#include "ir/graph.h"

namespace tael {

// Part of canonicalize. Where the tokens of masked self-attention reach an output, or are
// multiplied by a mask, it selects zero for the masked ones, so that nothing needs them.
void zero_masked_tokens(Graph& graph);

}  // namespace tael
