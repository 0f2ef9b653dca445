#include "decision/constraints/projection.h"

#include <numeric>

#include <gmock/gmock.h>

#include "support/random.h"

namespace tael::constraints {
namespace {

using testing::DoubleNear;
using testing::ElementsAre;
using testing::Pointwise;
using Vector = std::vector<double>;

struct Limit {
  Vector coefficients;
  double at_most;
};

double dot(const Vector& a, const Vector& b) {
  return std::inner_product(a.begin(), a.end(), b.begin(), 0.0);
}

Projection projection_of(const std::vector<Limit>& limits) {
  Projection projection(static_cast<int>(limits[0].coefficients.size()));
  for (const Limit& limit : limits) projection.add_at_most(limit.coefficients, limit.at_most);
  return projection;
}

// Hildreth's method: slow, simple, and nothing like the one under test.
Vector by_relaxation(Vector point, const std::vector<Limit>& limits) {
  Vector forces(limits.size());
  for (double moved = 1; moved > 1e-13;) {
    moved = 0;
    for (size_t i = 0; i < limits.size(); ++i) {
      const auto& [normal, bound] = limits[i];
      const double step = std::max((dot(normal, point) - bound) / dot(normal, normal), -forces[i]);
      forces[i] += step;
      for (size_t k = 0; k < point.size(); ++k) point[k] -= step * normal[k];
      moved = std::max(moved, std::abs(step));
    }
  }
  return point;
}

// Weights that add up to 1, and limits on groups of them in tenths, so that many coincide.
std::vector<Limit> portfolio_limits(test::Random& random, int assets) {
  std::vector<Limit> limits{{Vector(assets, 1), 1}, {Vector(assets, -1), -1}};
  for (int asset = 0; asset < assets; ++asset)
    limits.emplace_back(Limit{Vector(assets), 0}).coefficients[asset] = -1;
  for (int64_t groups = random.between(1, 8); groups > 0; --groups) {
    const double sign = random.chance(0.7) ? 1 : -1;
    Vector members(assets);
    for (double& member : members) member = random.chance(0.4) ? sign : 0;
    members[random.between(0, assets - 1)] = sign * (random.chance(0.7) ? 1 : 0.5);
    limits.push_back({members, sign * 0.1 * static_cast<double>(random.between(0, 6))});
  }
  return limits;
}

TEST(Projection, LeavesAnAllowedPointAlone) {
  Projection projection = projection_of({{{1, 0}, 0.7}, {{1, 1}, 1}});
  Vector point{0.7, 0.3};
  ASSERT_TRUE(projection.project(point));
  EXPECT_THAT(point, ElementsAre(0.7, 0.3));
  EXPECT_THAT(projection.culprits(), ElementsAre());
}

TEST(Projection, SharesWhatACapTakesAndNamesOnlyTheTighterCap) {
  Projection projection = projection_of({{{1, 0, 0}, 0.7}, {{1, 0, 0}, 0.5}});
  projection.add_at_least(Vector{1, 1, 1}, 1);
  Vector point{0.8, 0.2, 0};
  ASSERT_TRUE(projection.project(point));
  EXPECT_THAT(point, Pointwise(DoubleNear(1e-15), Vector{0.5, 0.35, 0.15}));
  EXPECT_THAT(projection.culprits(), ElementsAre(1, 2));
}

TEST(Projection, FindsTheNearestPointOrLimitsThatConflict) {
  test::Random random(1);
  int conflicts = 0;
  constexpr int kTrials = 150;
  for (int trial = 0; trial < kTrials; ++trial) {
    SCOPED_TRACE(trial);
    const auto assets = static_cast<int>(random.between(2, 12));
    const std::vector<Limit> limits = portfolio_limits(random, assets);
    Vector proposed(assets);
    for (double& weight : proposed) weight = random.normal();

    Projection projection = projection_of(limits);
    Vector point = proposed;
    const bool solved = projection.project(point);
    std::vector<Limit> named;
    for (const int culprit : projection.culprits()) named.push_back(limits[culprit]);
    if (solved) {
      for (const Limit& limit : limits)
        EXPECT_LE(dot(limit.coefficients, point), limit.at_most + 1e-11);
      EXPECT_THAT(point, Pointwise(DoubleNear(1e-8), by_relaxation(proposed, limits)));
      // The limits that are named explain the answer by themselves.
      EXPECT_THAT(point, Pointwise(DoubleNear(1e-8), by_relaxation(proposed, named)));
      continue;
    }
    ++conflicts;
    EXPECT_FALSE(projection_of(named).project(point = proposed));
    for (size_t spared = 0; spared < named.size(); ++spared) {
      std::vector<Limit> others = named;
      others.erase(others.begin() + static_cast<ptrdiff_t>(spared));
      // Where the others hold, this one is broken at the very point that is nearest to it.
      Vector far = named[spared].coefficients;
      for (double& element : far) element *= -100;
      EXPECT_GT(dot(named[spared].coefficients, by_relaxation(far, others)), named[spared].at_most);
    }
  }
  EXPECT_GT(conflicts, kTrials / 10);
  EXPECT_LT(conflicts, kTrials * 2 / 3);
}

}  // namespace
}  // namespace tael::constraints
