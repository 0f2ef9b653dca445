#pragma once

#include <cstdint>

#include "ir/tensor.h"

namespace tael::test {

// Seeded, and the same on every platform, which the standard library's distributions are not.
class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t bits();
  // From `low` to `high`, both included.
  int64_t between(int64_t low, int64_t high);
  // From 0 up to 1.
  double uniform();
  bool chance(double probability) { return uniform() < probability; }
  // Bell-shaped, with mean 0 and variance 1.
  double normal();

  // Floats are normal() * scale, and integers from -scale to scale.
  Tensor tensor(DType dtype, const Shape& shape, double scale = 1);

 private:
  uint64_t state_;
};

}  // namespace tael::test
