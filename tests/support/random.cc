#include "support/random.h"

namespace tael::test {

uint64_t Random::bits() {  // SplitMix64.
  uint64_t z = state_ += 0x9e3779b97f4a7c15;
  z = (z ^ (z >> 30)) * 0xbf58476d1ce4e5b9;
  z = (z ^ (z >> 27)) * 0x94d049bb133111eb;
  return z ^ (z >> 31);
}

int64_t Random::between(int64_t low, int64_t high) {
  return low + static_cast<int64_t>(bits() % (high - low + 1));
}

double Random::uniform() { return static_cast<double>(bits() >> 11) * 0x1p-53; }

double Random::normal() {
  double sum = 0;
  for (int draw = 0; draw < 3; ++draw) sum += uniform();
  return 2 * sum - 3;
}

Tensor Random::tensor(DType dtype, const Shape& shape, double scale) {
  Tensor result(dtype, shape);
  const auto limit = static_cast<int64_t>(scale);
  visit_number(dtype, [&]<class T>(T) {
    for (T& element : result.mutable_values<T>()) {
      element = is_float(dtype) ? static_cast<T>(normal() * scale)
                                : static_cast<T>(between(-limit, limit));
    }
  });
  return result;
}

}  // namespace tael::test
