#pragma once

#include "ops/op.h"

namespace tael {

// Sort(x): each line along the last axis in ascending order, with -0 before +0 and NaN last. F32 or
// F64.
extern const OpDef kSort;
ValueId add_sort(Graph& graph, ValueId x);

}  // namespace tael
