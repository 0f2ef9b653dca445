#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ops/scalar_loop.h"

namespace tael::cpu {

// Loops along contiguous elements, compiled for one instruction set.
struct LineOps {
  // Null where the plain loop of find_scalar_loop has to do.
  ScalarLoop (*find_loop)(ScalarOp op, DType operand, DType result);

  float (*sum)(const float* x, int64_t count);
  // totals[i] += x[i].
  void (*accumulate)(float* totals, const float* x, int64_t count);
  // x and y may be the same.
  void (*softmax)(const float* x, float* y, int64_t count);
  void (*layer_norm)(const float* x, float* y, int64_t count, const float* scale,
                     const float* shift, float epsilon);
};

const LineOps& line_ops(Isa isa);

}  // namespace tael::cpu
