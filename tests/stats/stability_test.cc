#include "stats/stability.h"

#include <cmath>
#include <numeric>

#include <gtest/gtest.h>

namespace tael {
namespace {

using Counts = std::vector<int64_t>;

TEST(Psi, GivesTheKnownValues) {
  EXPECT_NEAR(psi(Counts{5, 5, 5, 5}, Counts{10, 20, 30, 40}), 0.228217, 1e-6);
  const Counts equal(10, 1);
  const Counts emptied = {0, 2, 1, 1, 1, 1, 1, 1, 1, 1};
  EXPECT_NEAR(psi(equal, emptied, 0), 0.069, 5e-4);
  EXPECT_NEAR(psi(equal, emptied, 0.001), 0.525, 5e-4);
  EXPECT_NEAR(psi(equal, emptied), 0.759, 5e-4);
  EXPECT_TRUE(std::isnan(psi(equal, Counts(10))));
}

TEST(Bins, HoldEqualSharesAndAreOpenAtTheEnds) {
  std::vector<double> sample(100);
  std::iota(sample.begin(), sample.end(), 0);
  sample.push_back(NAN);
  const Bins bins = Bins::of_quantiles(sample, 4);
  EXPECT_EQ(bins.histogram(sample), (Counts{25, 25, 25, 25, 1}));
  EXPECT_EQ(bins.histogram({{-INFINITY, 25, INFINITY}}), (Counts{1, 1, 0, 1, 0}));
  EXPECT_EQ(bins.label(1), "25 to 50");
  EXPECT_EQ(Bins({1000.01, 1000.02}).label(1), "1000.01 to 1000.02");
}

TEST(Bins, KeepARareFlagApartFromItsUsualValue) {
  std::vector<double> sample(100);
  sample[0] = 1;
  EXPECT_EQ(Bins::of_quantiles(sample).histogram(sample), (Counts{99, 1, 0}));
  EXPECT_EQ(Bins::of_quantiles({}).histogram(sample), (Counts{100, 0}));
}

}  // namespace
}  // namespace tael
