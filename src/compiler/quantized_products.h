#pragma once

#include "compiler/rewriter.h"

namespace tael {

// A rule for models that come quantised. A Linear becomes an IntegerLinear on the model's own
// grids, if its input was dequantised from 8 bits and each column of its weights is int8 times a
// scale.
std::optional<ValueId> multiply_as_integers(Rewriter& rewriter, const Node& node);

}  // namespace tael
