#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"
#include "ops/scalar_loop.h"

namespace tael::cpu {

// One row's lines in a step of a recurrence. None overlaps another.
struct CellRow {
  const float* projected;  // W x + bias.
  float* gates;            // R h, which the step overwrites.
  float* hidden;
  float* cell;  // An LSTM's.
};

// sums = x * w, for dense matrices.
struct DoubleProduct {
  const double* x;
  const double* w;
  double* sums;
  int64_t rows;
  int64_t depth;
  int64_t columns;
  int64_t run_length;
};

// Loops along contiguous elements, compiled for one instruction set.
struct LineOps {
  // Null where the plain loop of find_scalar_loop has to do.
  ScalarLoop (*find_loop)(ScalarOp op, DType operand, DType result);

  // Adds up `lines` lines of `width` elements in order, each first multiplied by its factor.
  void (*sum_weighted_lines)(const float* x, const float* factors, int64_t lines, int64_t width,
                             float* totals);
  // Adds lines that lie anywhere to `totals`, in order.
  void (*add_lines)(const float* const* lines, int64_t count, int64_t width, float* totals);

  void (*multiply_doubles)(const DoubleProduct& product);

  // One step of each row.
  void (*lstm_cell)(std::span<const CellRow> rows, int64_t width);
  void (*gru_cell)(std::span<const CellRow> rows, const float* bias, int64_t width);

  // The nearest values that F16 or BF16 holds.
  void (*round_to_half)(const float* x, float* y, int64_t count, DType half);
};

const LineOps& line_ops(Isa isa);

}  // namespace tael::cpu
