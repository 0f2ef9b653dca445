#pragma once

#include <cstdint>

#include "base/error.h"

namespace tael {

constexpr int64_t ceil_div(int64_t count, int64_t unit) { return (count + unit - 1) / unit; }
constexpr int64_t round_up(int64_t count, int64_t unit) { return ceil_div(count, unit) * unit; }

// For sizes that come from a file or a request: they throw where the result would overflow.
inline int64_t checked_add(int64_t a, int64_t b) {
  int64_t sum = 0;
  if (__builtin_add_overflow(a, b, &sum))
    fail(ErrorCode::InvalidArgument, "the size {} + {} is too large", a, b);
  return sum;
}

inline int64_t checked_multiply(int64_t a, int64_t b) {
  int64_t product = 0;
  if (__builtin_mul_overflow(a, b, &product))
    fail(ErrorCode::InvalidArgument, "the size {} x {} is too large", a, b);
  return product;
}

}  // namespace tael
