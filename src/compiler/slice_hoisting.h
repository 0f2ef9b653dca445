#pragma once

#include "ir/graph.h"

namespace tael {

// Computes only the positions that are read. A classifier that reads its encoder's first token, for
// one, then runs most of the last layer on that token alone.
void hoist_slices(Graph& graph);

}  // namespace tael
