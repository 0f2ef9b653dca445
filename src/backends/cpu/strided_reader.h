#pragma once

#include <array>
#include <cstddef>

#include "tael/tensor.h"

namespace tael::cpu {

// Reads a broadcast, sliced or transposed tensor in the dense order of `shape`.
class StridedReader {
 public:
  // The shape must not be empty. Strides count elements.
  StridedReader(const void* source, size_t element_size, const Shape& shape, const Shape& strides);

  void copy(int64_t start, int64_t count, void* out) const;

  // The same elements, in place if they are contiguous, or else copied to `spare`.
  const void* read(int64_t start, int64_t count, void* spare) const;

 private:
  struct Axis {
    int64_t extent;
    int64_t stride;
  };

  template <class Element>
  void copy_elements(int64_t start, int64_t count, Element* out) const;

  const std::byte* source_;
  size_t element_size_;
  std::array<Axis, Shape::kMaxRank>
      axes_;  // Innermost first, with neighbours merged where they can be.
  int rank_ = 0;
};

}  // namespace tael::cpu
