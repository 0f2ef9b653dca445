#pragma once

#include "ops/op.h"

namespace tael {

// RejectNan(x): x itself, F32 or F64. An element that is NaN fails its row alone, for the "reason".
extern const OpDef kRejectNan;
ValueId add_reject_nan(Graph& graph, ValueId x, std::string reason);

}  // namespace tael
