#pragma once

#include <algorithm>
#include <array>
#include <cstdint>

#include "ops/scalar_math.h"

// The two orders of summing that docs/internals/numerics.md fixes, written plainly.

namespace tael {

constexpr int kPartialSums = 32;

// The sum of element(i) along a line.
template <class T, class Element>
T interleaved_sum(int64_t count, Element element) {
  std::array<T, kPartialSums> partial{};
  for (int64_t i = 0; i < count; ++i)
    partial[i % kPartialSums] = math::add(partial[i % kPartialSums], element(i));
  for (int half = kPartialSums / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partial[i] = math::add(partial[i], partial[i + half]);
  }
  return partial[0];
}

// The sum of x[k] * w[k * w_stride], as in a matrix product.
template <class T>
T dot_in_runs(const T* x, const T* w, int64_t w_stride, int64_t count, int64_t run_length) {
  T total = 0;
  for (int64_t start = 0; start < count; start += run_length) {
    T sum = 0;
    for (int64_t k = start; k < std::min(start + run_length, count); ++k)
      sum = math::fma(x[k], w[k * w_stride], sum);
    total = start == 0 ? sum : total + sum;
  }
  return total;
}

}  // namespace tael
