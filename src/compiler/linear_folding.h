#pragma once

#include "ir/graph.h"

namespace tael {

// Turns each float32 product with a constant matrix into a Linear, and folds into it whatever then
// only scales and shifts its columns by constants: a bias, a batch norm.
void fold_into_linears(Graph& graph);

}  // namespace tael
