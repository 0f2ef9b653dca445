#pragma once

#include "ir/graph.h"

namespace tael::hybrid {

// Where the last node is a Linear that reads `one_hot`, alone or joined to other columns, adds
// nodes that give its result from `ids`, the places of the ones: they look up a row of weights for
// each and add those up. Returns their result, or else the last node's own.
ValueId look_up_instead_of_multiplying(Graph& graph, ValueId one_hot, ValueId ids);

}  // namespace tael::hybrid
