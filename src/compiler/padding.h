#pragma once

#include "ir/graph.h"

// What a graph makes of rows that are padded to the length of the longest in their batch. Both take
// a canonical graph that has a RowLayout.

namespace tael {

// True only where it is proved that zeros after the end of every input, along the one axis that
// varies beside the batch, change no bit of the outputs up to their own length. The one exception
// is a row in which KeylessCheck finds a query.
bool ignores_padding(const Graph& graph);

// Whether backends run all of its matrix products on the real tokens alone.
bool skips_padding(Graph graph);

}  // namespace tael
