#pragma once

#include "ops/op.h"
#include "tael/custom_op.h"

namespace tael {

// Custom: the "operator" of a loaded library, at its "version", once for each position along the
// first axis. It gives "outputs" tensors. "whole" is 1 for each input that is a constant and is
// passed as it is; the others lead with the rows, and have fixed extents after that.
extern const OpDef kCustom;
std::vector<ValueId> add_custom(Graph& graph, const TaelOp& op, std::vector<ValueId> inputs,
                                int64_t output_count);

}  // namespace tael
