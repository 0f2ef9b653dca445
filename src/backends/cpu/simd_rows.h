#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"
#include "ops/reduce.h"

namespace tael::cpu {

// Neighbouring rows of `count` floats each.
struct Rows {
  const float* x;
  int64_t rows;
  int64_t count;
};

// Loops along rows, compiled for one instruction set. Each takes many rows through one stage before
// the next, so that short rows neither wait on their own sums nor leave vectors half empty.
struct RowOps {
  // Writes a number for each row. It takes any reduction but Product.
  void (*reduce_each)(Rows rows, Reduction reduction, float* results);
  // Writes one for each column, in the rows' order.
  void (*reduce_columns)(Rows rows, Reduction reduction, float* results);
  // Writes the Sum or the Product of each column down to each row.
  void (*accumulate_columns)(Rows rows, Reduction reduction, float* y);

  void (*softmax)(Rows rows, float* y);
  void (*layer_norm)(Rows rows, const float* scale, const float* shift, float epsilon, float* y);
};

const RowOps& row_ops(Isa isa);

}  // namespace tael::cpu
