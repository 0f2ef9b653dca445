#pragma once

#include "ops/reduce.h"

namespace tael {

// Accumulate(x): at each position along "axis", the Sum or Product "reduction" of the elements up
// to and including it. It is one chain in ascending order, from +0 or 1.
extern const OpDef kAccumulate;
ValueId add_accumulate(Graph& graph, ValueId x, Reduction reduction, int axis);

}  // namespace tael
