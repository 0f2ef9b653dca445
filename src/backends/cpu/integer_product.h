#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "backends/cpu/narrow_panel.h"

// The inner loops of IntegerLinear.

namespace tael::cpu {

struct RowsToRound {
  const float* x = nullptr;
  int64_t rows = 0;
  int64_t depth = 0;
  const float* gains = nullptr;
  const float* offsets = nullptr;
  bool per_row = true;

  std::byte* levels = nullptr;  // A word for each group. The last may end in anything.
  int64_t level_stride = 0;     // In bytes. Up to 15 levels past a row's end may be written too.
  float* steps = nullptr;
};

struct IntegerOps {
  std::string_view name;
  // A 32-bit word holds the levels of this many columns of a row: four as bytes, each plus 128, or
  // two as int16, in which products cannot saturate.
  int group;
  void (*round_rows)(const RowsToRound& rows);
  void (*multiply)(const NarrowPanel& panel);
};

// The fastest that are exact for these int8 weights.
const IntegerOps& integer_ops(Isa isa, const Tensor& weights);

}  // namespace tael::cpu
