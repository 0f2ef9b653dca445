// How IntegerLinear rounds a row. The GPU compiles this text too, so it includes only its
// neighbour.
#pragma once

#include "scalar_math.h"

namespace tael {

// The integers that a row is rounded to.
struct RowGrid {
  float factor;  // Integers in a unit of y.
  float step;    // Its inverse; NaN for a row that is not finite, so that all its outputs are.
};

// `peak` is NaN if any element of the row is.
TAEL_MATH RowGrid row_grid(float peak, bool per_row) {
  if (!(peak < math::infinity<float>())) return {1, math::quiet_nan<float>()};
  if (!per_row) return {1, 1};
  const float reach = peak < 0x1p-64F ? 0x1p-64F : peak;
  return {127 / reach, reach / 127};
}

// Rounds halves to even, and saturates.
TAEL_MATH int on_grid(float y, const RowGrid& grid) {
  const float scaled = y * grid.factor;
  const float above = scaled > -128 ? scaled : -128.0F;
  return static_cast<int>(math::round(above < 127 ? above : 127.0F));
}

}  // namespace tael
