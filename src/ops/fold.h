#pragma once

#include "ops/op.h"

namespace tael {

// Makes the node's outputs constants if they are the same in every call, and says whether it did;
// the caller then drops the node. Declines a node that rejects an element, or whose result is far
// larger than its inputs.
bool fold_if_constant(Graph& graph, const Node& node);

}  // namespace tael
