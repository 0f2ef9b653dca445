#include "decision/reasons/reason_ranker.h"

#include <gtest/gtest.h>

namespace tael::decision {
namespace {

using Codes = std::vector<int32_t>;

Codes ranked(const Codes& code_of_field, Adverse adverse, const std::vector<double>& attributions) {
  std::vector<Reason> reasons;
  rank_reasons(attributions, code_of_field, adverse, reasons);
  Codes codes;
  for (const Reason& reason : reasons) codes.push_back(reason.code);
  return codes;
}

TEST(RankReasons, AddsUpSharedCodesAndBreaksTiesInDeclaredOrder) {
  const Codes codes = {5, 4, 3, 2, 1, 0, 0};
  EXPECT_EQ(ranked(codes, Adverse::High, {2, 1, 3, 1, 1, 9, -10}), (Codes{3, 5, 1, 2}));
  EXPECT_EQ(ranked(codes, Adverse::High, {0, 0, 0, 0, 3, 2, 2}), (Codes{0, 1}));
  EXPECT_EQ(ranked({0, 7, 2, 3}, Adverse::Low, {-1, -4, 2, -3}), (Codes{7, 3, 0}));
}

TEST(RankReasons, GivesTheLeastFavourableUsedFieldWhenNoneIsAdverse) {
  EXPECT_EQ(ranked({0, 1, 2}, Adverse::High, {0, -2, -1}), Codes{2});
}

}  // namespace
}  // namespace tael::decision
