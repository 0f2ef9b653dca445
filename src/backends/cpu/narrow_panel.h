#pragma once

#include <algorithm>
#include <cstddef>
#include <cstdint>
#include <cstring>

#include "backends/cpu/simd_product.h"
#include "base/arithmetic.h"
#include "ir/tensor.h"

// A narrow product is one in INT8 or BF16. Its instructions multiply a *group* of neighbouring
// elements of a row, which fill one 32-bit word, by as many weights of one column, and add them all
// to one sum. The two precisions therefore share their layouts and their loops.

namespace tael::cpu {

// AMX takes so many groups at a time.
constexpr int64_t kGroupsInTile = 16;

// The bytes from one rounded row to the next. It is an odd number of cache lines, so that the rows
// of a tile fall in different sets.
constexpr int64_t narrow_row_stride(int64_t groups) {
  return ((groups + kGroupsInTile - 1) / kGroupsInTile | 1) * 64;
}

// Weights [depth, columns], panel after panel, each as [groups, width, group]. Zeros fill it up to
// whole tiles.
class NarrowMatrix {
 public:
  NarrowMatrix(const Tensor& weights, int group);

  int64_t groups() const { return groups_; }
  int64_t padded_columns() const { return padded_columns_; }
  int64_t bytes() const { return static_cast<int64_t>(panels_.size()); }

  // Of the panel that starts at this column.
  int64_t width_from(int64_t column) const {
    return std::min(kPanelWidth, padded_columns_ - column);
  }
  int8_t* panel_from(int64_t column) const { return panels_.as<int8_t>() + column * column_bytes_; }

 private:
  template <class T>
  void pack(const T* weights, const Shape& shape, int group);

  int64_t groups_;
  int64_t padded_columns_;
  int64_t column_bytes_;
  Buffer panels_;
};

// One panel of a narrow product.
struct NarrowPanel {
  int64_t rows = 0;
  int64_t width = 0;  // A multiple of kPanelStep, up to kPanelWidth.
  int64_t groups = 0;

  // The rounded rows. AMX reads on to a whole tile, of rows and of groups.
  const std::byte* x = nullptr;
  int64_t x_stride = 0;
  // In place of x_stride. It counts elements. Each segment is read on to a whole group.
  const WindowRows* windows = nullptr;

  const int8_t* weights = nullptr;
  const float* bias = nullptr;
  const float* residual = nullptr;  // Added before the ReLU.
  int64_t residual_stride = 0;
  bool relu = false;

  float* out = nullptr;
  int64_t out_stride = 0;

  // For integers alone.
  const float* steps = nullptr;
  const float* scales = nullptr;
  const int32_t* column_sums = nullptr;
};

// Where kRows of a panel's rows are, if each element takes kElementBytes.
template <int kRows, int64_t kElementBytes>
struct NarrowRows {
  [[gnu::always_inline]] NarrowRows(const NarrowPanel& p, int64_t first)
      : windows(p.windows),
        segment_bytes(windows != nullptr ? round_up(windows->length * kElementBytes, 4)
                                         : p.groups * 4) {
    for (int r = 0; r < kRows; ++r) {
      rows[r] = p.x + (windows != nullptr ? windows->rows[first + r] * kElementBytes
                                          : (first + r) * p.x_stride);
    }
  }

  // From the start of a row.
  [[gnu::always_inline]] int64_t segment_start(int64_t index) const {
    return windows != nullptr ? windows->segments[index] * kElementBytes : 0;
  }

  // The group of a row that lies so many bytes from its start.
  [[gnu::always_inline]] int32_t word(int row, int64_t at) const {
    int32_t group = 0;
    std::memcpy(&group, rows[row] + at, sizeof group);
    return group;
  }

  const WindowRows* windows;
  int64_t segment_bytes;
  const std::byte* rows[kRows];
};

}  // namespace tael::cpu
