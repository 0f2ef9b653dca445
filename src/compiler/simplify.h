#pragma once

#include "ir/graph.h"

namespace tael {

// Computes now every node that is the same in each call.
void fold_constants(Graph& graph);

// Skips nodes that change nothing, joins chains of reshapes and of transposes, and lets one node
// serve for others that equal it.
void remove_redundant_nodes(Graph& graph);

// Moves a reshape that leaves a product's columns alone from after the product to before it, where
// it often cancels, so that the product meets the element-wise operators that follow.
void hoist_reshapes_over_products(Graph& graph);

}  // namespace tael
