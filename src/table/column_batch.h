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
  // For one column of numbers: if there are these, a byte for each row that is 1 where it has none.
  const uint8_t* missing = nullptr;

  const std::byte* at(int64_t row, int64_t column = 0) const {
    return data + row * row_stride + column * column_stride;
  }

  bool is_missing(int64_t row) const { return missing != nullptr && missing[row] != 0; }

  // Of a column of String, or one with a dictionary. A default view is a missing value.
  std::string_view text_at(int64_t row, int64_t column = 0) const {
    if (!dictionary) return *reinterpret_cast<const std::string_view*>(at(row, column));
    const auto code = *reinterpret_cast<const uint32_t*>(at(row));
    return code < dictionary->size() ? (*dictionary)[code] : std::string_view();
  }

  // One row of a column whose neighbours lie side by side, as a model's outputs do.
  TensorView row(int64_t index) const { return {dtype, {width}, at(index)}; }
};

struct ColumnBatch {
  int64_t rows = 0;
  std::vector<ColumnView> columns;
};

}  // namespace tael
