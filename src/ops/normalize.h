#pragma once

#include "ops/op.h"

// Operators that rescale each line along the last axis. F32 or F64; docs/internals/numerics.md has
// the steps.

namespace tael {

// Softmax(x).
extern const OpDef kSoftmax;
ValueId add_softmax(Graph& graph, ValueId x);

// LayerNorm(x [..., n], scale [n], shift [n]), with the attribute "epsilon".
extern const OpDef kLayerNorm;
ValueId add_layer_norm(Graph& graph, ValueId x, ValueId scale, ValueId shift, double epsilon);

}  // namespace tael
