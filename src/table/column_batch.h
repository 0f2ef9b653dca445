#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "tael/tensor.h"

// A table in memory is some rows of each of its columns. The columns are views, so a NumPy array,
// a data frame's column and a model's output all take this form without a copy.

namespace tael {

// One column or, as in a matrix, `width` neighbours of one type. Strides are in bytes.
struct ColumnView {
  DType dtype = DType::F32;  // An element of String is a std::string_view.
  const std::byte* data = nullptr;
  int64_t row_stride = 0;
  int64_t width = 1;
  int64_t column_stride = 0;
  // If there are these, the elements are I32 indices into them, and any other is a missing value.
  std::optional<std::span<const std::string_view>> dictionary;

  const std::byte* at(int64_t row, int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }

  // One row of a column whose neighbours lie side by side, as a model's outputs do.
  TensorView row(int64_t index) const { return {dtype, {width}, at(index)}; }
};

struct ColumnBatch {
  int64_t rows = 0;
  std::vector<ColumnView> columns;
};

}  // namespace tael
