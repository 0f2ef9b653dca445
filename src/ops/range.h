#pragma once

#include "ops/op.h"

namespace tael {

// Range: no inputs. With "range" = {start, count}, gives the I64 [count] whose element i is
// start + i * "step". It is also how a graph reads an extent as a number.
extern const OpDef kRange;
ValueId add_range(Graph& graph, const Dim& start, const Dim& count, int64_t step = 1);

}  // namespace tael
