#include "stats/power.h"

#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace tael {
namespace {

Power by_definition(const std::vector<double>& positives, const std::vector<double>& negatives) {
  const auto share_up_to = [](const std::vector<double>& scores, double limit) {
    double count = 0;
    for (const double score : scores) count += score <= limit;
    return count / scores.size();
  };
  Power power;
  for (const double positive : positives) {
    for (const double negative : negatives)
      power.auc += positive > negative ? 1 : positive == negative ? 0.5 : 0;
  }
  power.auc /= positives.size() * negatives.size();
  for (const std::vector<double>& scores : {positives, negatives}) {
    for (const double limit : scores)
      power.ks = std::max(power.ks,
                          std::abs(share_up_to(positives, limit) - share_up_to(negatives, limit)));
  }
  return power;
}

TEST(PowerMeter, MatchesTheDefinitionsWithTiesInMemoryAndOnDisk) {
  for (const size_t scores_in_memory : {1, 7, 1000}) {
    for (const int shift : {-30, 0, 3, 30}) {
      std::mt19937 random(shift + 100);
      std::vector<double> positives(90);
      std::vector<double> negatives(210);
      PowerMeter meter(scores_in_memory);
      for (double& score : positives) meter.add(score = random() % 20 + 0.0 + shift, true);
      for (double& score : negatives) meter.add(score = random() % 20, false);

      const Power power = meter.finish().value();
      const Power expected = by_definition(positives, negatives);
      EXPECT_DOUBLE_EQ(power.auc, expected.auc);
      EXPECT_DOUBLE_EQ(power.ks, expected.ks);
    }
  }
}

TEST(PowerMeter, IsUndefinedWithOneClass) {
  PowerMeter meter;
  meter.add(0.5, true);
  EXPECT_FALSE(meter.finish());
}

TEST(SortedSpool, MergesRunsLongerThanOneRead) {
  constexpr int kCount = 12'007;
  SortedSpool spool(5000);
  for (int i = 0; i < kCount; ++i) spool.add(i * 7919 % kCount);
  spool.sort();
  for (int i = 0; i < kCount; ++i, spool.pop()) ASSERT_EQ(spool.least(), i);
  EXPECT_TRUE(spool.empty());
}

}  // namespace
}  // namespace tael
