#pragma once

#include "ops/op.h"

namespace tael {

// Pick(x, indices): for each I64 index, the element of x at the index's own position, except that
// along "axis" it is at the index's value, as numpy.take_along_axis. The two shapes differ only
// along that axis. A negative index counts from the end. One out of range fails its row alone.
extern const OpDef kPick;
ValueId add_pick(Graph& graph, ValueId x, ValueId indices, int axis);

}  // namespace tael
