#pragma once

#include "ir/graph.h"

namespace tael {

// A stack of convolutions over time is often read at its last step alone. That step depends on only
// a few positions of the layer below, evenly spaced, and those on a few more of the one below that.
//
// Follows these positions back along axis 1, through windows and the layers that work on each
// position alone, and computes no others. It changes no bit.
void compute_only_receptive_fields(Graph& graph);

}  // namespace tael
