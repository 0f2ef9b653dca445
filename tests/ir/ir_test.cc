#include <cmath>

#include <gtest/gtest.h>

#include "ir/dim.h"
#include "ir/expr.h"
#include "ir/forest.h"
#include "support/errors.h"
#include "support/forest_recipe.h"
#include "support/random.h"

namespace tael::test {
namespace {

TEST(Dim, HasOneFormForEqualPolynomials) {
  const Dim b = Dim::symbol(0);
  const Dim n = Dim::symbol(1);
  EXPECT_EQ((b + 1) * (n - 1), n * b - 1 + n - b);
  EXPECT_EQ(floor_div(b * n * 12, n * 4), b * 3);
  EXPECT_EQ(floor_div(n * 4 + 3, 2), n * 2 + 1);
  EXPECT_EQ(min(n, n + 2), n);
  EXPECT_EQ(max(n, 512), max(512, n));
  EXPECT_FALSE((n + 1).divided_by(n));
  const std::string names[] = {"batch", "length"};
  EXPECT_EQ((b * n * 2 - 3).to_string(names), "2*batch*length - 3");
  EXPECT_TRUE(
      fails_with("too large", [&] { (n * n).evaluate(std::array<int64_t, 2>{1, INT64_MAX}); }));
}

TEST(Dim, SimplifiesWithoutChangingItsValue) {
  Random random(1);
  for (int trial = 0; trial < 1000; ++trial) {
    const std::array symbols{random.between(0, 9), random.between(0, 9)};
    std::vector<std::pair<Dim, int64_t>> pool{{Dim::symbol(0), symbols[0]},
                                              {Dim::symbol(1), symbols[1]}};
    for (int step = 0; step < 4; ++step) {
      const int64_t number = random.between(-4, 4);
      pool.emplace_back(number, number);
      const auto [a, x] = pool[random.between(0, std::ssize(pool) - 1)];
      const auto [b, y] = pool[random.between(0, std::ssize(pool) - 1)];
      const std::pair<Dim, int64_t> choices[] = {
          {a + b, x + y},
          {a - b, x - y},
          {a * b, x * y},
          {min(a, b), std::min(x, y)},
          {max(a, b), std::max(x, y)},
          y == 0 ? pool[0]
                 : std::pair<Dim, int64_t>{floor_div(a, b), std::floor(static_cast<double>(x) /
                                                                       static_cast<double>(y))}};
      const auto& [dim, value] = pool.emplace_back(choices[random.between(0, 5)]);
      ASSERT_EQ(dim.evaluate(symbols), value) << dim.to_string();
      ASSERT_TRUE(!dim.never_negative() || value >= 0) << dim.to_string();
    }
  }
}

TEST(Formula, SharesRepeatedTermsAndChecksTypes) {
  Formula terms;
  const Expr x = Expr::input(terms, 0, DType::F32);
  const Expr id = Expr::input(terms, 1, DType::I64);
  const DType inputs[] = {DType::F32, DType::I64};
  EXPECT_EQ((exp(x) + exp(x)).finish().terms.size(), 3);
  EXPECT_TRUE(fails_with("add got float32 where it needs int64",
                         [&] { validate((x + id).finish(), inputs); }));
  EXPECT_TRUE(fails_with("exp does not take int64", [&] { validate(exp(id).finish(), inputs); }));
}

TEST(Forest, MustBeTrees) {
  const auto refused = [](std::string_view message, void (*damage)(Forest&)) {
    Forest forest = grow_forest({.name = ""}, DType::F32, 1);
    validate(forest);
    damage(forest);
    return fails_with(message, [&] { validate(forest); });
  };
  EXPECT_TRUE(refused("do not form a tree", [](Forest& f) { f.nodes[0].left = 0; }));
  EXPECT_TRUE(refused("do not form a tree", [](Forest& f) { f.nodes[0].left = f.nodes[0].right; }));
  EXPECT_TRUE(refused("do not form a tree", [](Forest& f) { f.nodes[0].left = f.trees[1].root; }));
  EXPECT_TRUE(refused("reads feature 7", [](Forest& f) { f.nodes[0].feature = 7; }));
  EXPECT_TRUE(refused("adds to output 1", [](Forest& f) { f.trees[3].output = 1; }));
  EXPECT_TRUE(refused("leaf values", [](Forest& f) { f.leaf_values.pop_back(); }));
}

}  // namespace
}  // namespace tael::test
