#pragma once

#include "ir/graph.h"

// Element-wise operators, joins, slices and reductions work with their axes in any order. Exporters
// leave them in the framework's order, between transposes to and from the order of the products
// around them: channels first between convolutions, say, or around a batch norm.

namespace tael {

// Computes each connected group of such nodes in the order of axes that leaves the fewest elements
// to be transposed. A sum may so come to run along another axis, which changes its rounding.
void choose_axis_orders(Graph& graph);

}  // namespace tael
