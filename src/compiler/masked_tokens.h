#pragma once

#include "ir/graph.h"

namespace tael {

// Part of canonicalize. Where the tokens of masked self-attention are multiplied by a mask, as in a
// masked mean, it selects zero for those that the mask leaves out, so that nothing needs them.
void zero_masked_tokens(Graph& graph);

}  // namespace tael
