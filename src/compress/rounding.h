#pragma once

#include <vector>

#include "ops/integer_linear.h"

// Weights in fewer bits. Each function takes finite F32 matrices.

namespace tael::compress {

// What calibration saw in each column of a product's input. Empty if there was no data.
struct ColumnRanges {
  std::vector<float> centres;
  std::vector<float> reaches;  // From the centre.
  float peak = 0;              // The largest size of any value.
};

Tensor round_to_half(const Tensor& weights, DType half);

// Gives each output its own scale, and each input column a gain, so that small columns keep their
// resolution beside large ones.
IntegerConstants round_product(const Tensor& weights, const Tensor& bias,
                               const ColumnRanges& ranges, bool four_bits);

// Row r is levels[r] * scales[r]. In four bits the levels are U8 [rows, width / 2], each plus 8:
// the row's first half in the high bits, and its second in the low. Otherwise they are I8.
struct IntegerTable {
  Tensor levels;
  Tensor scales;  // [rows, 1].
};
IntegerTable round_table(const Tensor& table, bool four_bits);

}  // namespace tael::compress
