#pragma once

#include "ops/op.h"
#include "ops/row_grid.h"

// A product with constant weights, in integers. docs/internals/numerics.md has the steps.

namespace tael {

// IntegerLinear(x [..., k], weights, bias [n], scales [n], gains [k], offsets [k], extras...) gives
// F32 [..., n]. x is F32; the next five are constants, and F32 but for the weights. It takes an
// epilogue and a window as Linear does. For each row of x:
//
//   y[k]   = fma(x[k], gains[k], offsets[k])
//   grid   = row_grid(the largest |y[k]|, the attribute "per_row")
//   sum[n] = the exact sum of on_grid(y[k], grid) * weights[k][n], which fits 32 bits
//   out[n] = fma(float(sum[n]) * grid.step, scales[n], bias[n])
extern const OpDef kIntegerLinear;
constexpr int kIntegerLinearFirstExtra = 6;
constexpr int64_t kMostIntegerDepth = 1 << 16;

// The weights are I8 [k, n], or in four bits U8 [ceil(k / 32), 17, n]. There, line i < 16 of a
// group holds its rows 2i and 2i + 1, each plus 8, in the low and the high four bits. Line 16 holds
// a multiplier for each column, from 1 to 16, so that every weight is still an int8.
constexpr int64_t kInt4Group = 32;
constexpr int64_t kInt4Lines = kInt4Group / 2 + 1;

struct IntegerConstants {
  Tensor weights;
  Tensor bias;
  Tensor scales;
  Tensor gains;
  Tensor offsets;
  bool per_row = true;
};
ValueId add_integer_linear(Graph& graph, ValueId x, const IntegerConstants& constants);

// The node's constants, with the weights as I8 [k, n] however they are stored.
IntegerConstants integer_constants(const Graph& graph, const Node& node);

}  // namespace tael
