#pragma once

#include <limits>

#include "ir/dtype.h"
#include "ir/expr.h"

namespace tael {

// Importers write these two formulas in one form, by which the passes know values that lie on a
// grid.

// The formula of a Map(F32 x, F32 zero point, F32 scale): the nearest integer of this type, as an
// F32. A NaN stays a NaN.
inline Expr quantize(std::span<const Expr> inputs, DType dtype) {
  const Expr level = Expr::apply(ScalarOp::Round, inputs[0] / inputs[2]) + inputs[1];
  return visit_number(dtype, [&]<class T>(T) {
    using Limits = std::numeric_limits<T>;
    return minimum(maximum(level, level.like(static_cast<double>(Limits::lowest()))),
                   level.like(static_cast<double>(Limits::max())));
  });
}

// The formula of a Map(integers, F32 zero point, F32 scale). The integers may be those F32.
inline Expr dequantize(std::span<const Expr> inputs) {
  return (cast(inputs[0], DType::F32) - inputs[1]) * inputs[2];
}

}  // namespace tael
