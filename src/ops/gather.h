#pragma once

#include "ops/op.h"

namespace tael {

// Gather(table, indices): the table with "axis" replaced by the axes of the I32 or I64 indices, as
// numpy.take. A negative index counts from the end. One out of range fails its row alone.
extern const OpDef kGather;
ValueId add_gather(Graph& graph, ValueId table, ValueId indices, int axis);

}  // namespace tael
