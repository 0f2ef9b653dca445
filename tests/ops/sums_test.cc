// The orders of docs/internals/numerics.md, on numbers for which any other order gives another
// result.

#include "ops/sums.h"

#include <vector>

#include <gtest/gtest.h>

namespace tael::test {
namespace {

constexpr float kBig = 0x1p24F;  // Adding 1 to it is lost.

TEST(Sums, ProductsAddUpInRuns) {
  std::vector<float> x(130, 1);
  const std::vector<float> ones(130, 1);
  x[0] = kBig;
  EXPECT_EQ(dot_in_runs(x.data(), ones.data(), 1, 130, 64), kBig + 64 + 2);
}

TEST(Sums, ProductsAreFused) {
  const float x[] = {-1, 1 + 0x1p-12F};
  const float w[] = {1, 1 + 0x1p-12F};
  EXPECT_EQ(dot_in_runs(x, w, 1, 2, 64), 0x1p-11F + 0x1p-24F);
}

TEST(Sums, LinesAddUpInInterleavedParts) {
  // Element 32 joins the big one and is lost. Every other part holds 2, which is not.
  EXPECT_EQ(interleaved_sum<float>(64, [](int64_t i) { return i == 0 ? kBig : 1.0F; }), kBig + 62);
  // Part 16 is the first to meet part 0, and it alone is lost.
  EXPECT_EQ(interleaved_sum<float>(32, [](int64_t i) { return i == 0 ? kBig : 1.0F; }), kBig + 30);
}

}  // namespace
}  // namespace tael::test
