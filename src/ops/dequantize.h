#pragma once

#include "ir/expr.h"

namespace tael {

// The formula of a Map(integers, F32 zero point, F32 scale). Importers write it in this one form,
// by which the passes know values that lie on a grid.
inline Expr dequantize(std::span<const Expr> inputs) {
  return (cast(inputs[0], DType::F32) - inputs[1]) * inputs[2];
}

}  // namespace tael
