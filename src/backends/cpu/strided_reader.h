#pragma once

#include <array>
#include <cstddef>

#include "backends/cpu/simd_copy.h"
#include "backends/cpu/strided_views.h"

namespace tael::cpu {

// Reads a broadcast, sliced or transposed tensor in its dense order.
class StridedReader {
 public:
  // The tensor must not be empty. `copy_matrix` is for its elements. With a `pitch`, what is copied
  // goes to a part of a larger tensor: every `piece` elements start `pitch` after the last.
  StridedReader(const Strided& source, CopyMatrix copy_matrix, int64_t piece = 0,
                int64_t pitch = 0);

  // `out` is the place of element `start`; with a pitch, of element 0.
  void copy(int64_t start, int64_t count, void* out) const;

  // The same elements, in place if they are contiguous, or else copied to `spare`. That must be the
  // same each time and be left alone, so that a short pattern is copied only once.
  const void* read(int64_t start, int64_t count, void* spare);

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
    int64_t out_stride;
  };

  const std::byte* source_;
  int64_t element_size_;
  CopyMatrix copy_matrix_;
  bool is_pitched_;
  // Innermost first, with neighbours merged where they can be. There are at least two.
  std::array<Axis, Shape::kMaxRank + 1> axes_;
  int rank_ = 0;

  int64_t period_ = 1;       // After which the elements repeat.
  int64_t spare_start_ = 0;  // Within the period.
  int64_t spare_count_ = 0;
};

}  // namespace tael::cpu
