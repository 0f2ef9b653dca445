#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace tael::cpu {

// to[r * to_stride + c] = from[r * row_stride + c * column_stride], with strides in elements.
struct MatrixCopy {
  const void* from;
  int64_t row_stride;
  int64_t column_stride;
  void* to;
  int64_t to_stride;
  int64_t rows;
  int64_t columns;
};

// The copy for elements of this size. With four bytes, short rows, repeated elements and transposes
// all move whole vectors.
using CopyMatrix = void (*)(const MatrixCopy& copy);
CopyMatrix matrix_copier(size_t element_size, Isa isa);

}  // namespace tael::cpu
