#include "decision/reasons/reason_ranker.h"

#include <cmath>

#include <gtest/gtest.h>

namespace tael::decision {
namespace {

using Codes = std::vector<int32_t>;

Codes ranked(const ReasonRanker& ranker, const std::vector<double>& attributions,
             const Codes& of_rules = {}) {
  std::vector<Reason> reasons;
  for (const int32_t code : of_rules) reasons.push_back({code, NAN});
  ranker.rank(attributions, reasons);
  Codes codes;
  for (const Reason& reason : reasons) codes.push_back(reason.code);
  return codes;
}

TEST(ReasonRanker, AddsUpSharedCodesAndBreaksTiesInDeclaredOrder) {
  const ReasonRanker ranker({5, 4, 3, 2, 1, 0, 0, -1}, Adverse::High);
  EXPECT_EQ(ranked(ranker, {2, 1, 3, 1, 1, 9, -10, 99}), (Codes{3, 5, 1, 2}));
  EXPECT_EQ(ranked(ranker, {0, 0, 0, 0, 3, 2, 2, 0}), (Codes{0, 1}));
}

TEST(ReasonRanker, PutsRulesFirstAndRepeatsNoCode) {
  const ReasonRanker ranker({0, 1, 2, 3}, Adverse::Low);
  EXPECT_EQ(ranked(ranker, {-1, -4, -2, -3}, {7, 1}), (Codes{7, 1, 3, 2}));
  EXPECT_EQ(ranked(ranker, {1, 1, 1, 1}, {7}), Codes{7});
}

TEST(ReasonRanker, GivesTheLeastFavourableUsedFieldWhenNoneIsAdverse) {
  EXPECT_EQ(ranked(ReasonRanker({0, 1, 2}, Adverse::High), {0, -2, -1}), Codes{2});
}

}  // namespace
}  // namespace tael::decision
