#pragma once

#include "ops/op.h"

namespace tael {

// Top(x): the "count" = {k} largest elements of each line along the last axis, or the smallest if
// "largest" is 0, with the most extreme first. The second output has their I64 positions. NaN is
// larger than any number and -0 equals +0. Of equals, the earlier one comes first. x is F32, F64,
// I64 or U64.
extern const OpDef kTop;
std::vector<ValueId> add_top(Graph& graph, ValueId x, const Dim& count, bool largest);

}  // namespace tael
