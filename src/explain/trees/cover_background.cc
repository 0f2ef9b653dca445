#include "explain/trees/cover_background.h"

#include <array>
#include <bit>
#include <numbers>

#include "base/arithmetic.h"
#include "ops/scalar_math.h"

namespace tael::tree_shap {
namespace {

// Points that are worked on together. They integrate a path of twice as many demands exactly.
constexpr int32_t kBlockPoints = 4;
using PointBlock = std::array<double, kBlockPoints>;

// The Legendre polynomial of this degree at x, and its slope.
std::pair<double, double> legendre(int32_t degree, double x) {
  double previous = 1;
  double value = x;
  for (int32_t n = 2; n <= degree; ++n)
    previous = std::exchange(value, ((2 * n - 1) * x * value - (n - 1) * previous) / n);
  return {value, degree * (x * value - previous) / (x * x - 1)};
}

}  // namespace

CoverBackground::Quadrature::Quadrature(int32_t count) {
  for (int32_t root = 0; root < count; ++root) {
    double x = math::cos(std::numbers::pi * (root + 0.75) / (count + 0.5));
    for (int newton_step = 0; newton_step < 6; ++newton_step) {
      const auto [value, slope] = legendre(count, x);
      x -= value / slope;
    }
    const double slope = legendre(count, x).second;
    points.push_back((1 + x) / 2);
    weights.push_back(1 / ((1 - x * x) * slope * slope));
  }
}

CoverBackground::CoverBackground(int32_t widest_path) : widest_path_(widest_path) {
  for (int32_t blocks = 1; blocks <= ceil_div(widest_path, 2 * kBlockPoints); ++blocks)
    quadratures_.emplace_back(blocks * kBlockPoints);
}

double CoverBackground::reach(const Path& path) const {
  double chance = 1;
  for (const Demand& demand : path.demands) chance *= demand.share;
  return chance;
}

void CoverBackground::fill_chances(const Path& path, std::span<double> chances) const {
  chances.back() = 1;
  for (size_t set = chances.size() - 1; set-- > 0;) {
    const int other = std::countr_one(set);
    chances[set] = chances[set | size_t{1} << other] * path.demands[other].share;
  }
}

// With gain = (1 if the row meets a demand, else 0) - share, a player's value is its gain times the
// integral over t from 0 to 1 of the product of the other players' share + t * gain.
void CoverBackground::add_values(const Path& path, const uint8_t* truths, PathScratch& scratch,
                                 double* sums) const {
  const auto width = static_cast<int32_t>(path.demands.size());
  const Quadrature& quadrature = quadratures_[(width - 1) / (2 * kBlockPoints)];
  double* const gains = scratch.numbers.data();
  double* const befores = gains + width;
  for (int32_t i = 0; i < width; ++i)
    gains[i] = path.demands[i].literal.holds(truths) - path.demands[i].share;

  for (size_t first = 0; first < quadrature.points.size(); first += kBlockPoints) {
    PointBlock points;
    PointBlock product;
    for (int32_t k = 0; k < kBlockPoints; ++k) {
      points[k] = quadrature.points[first + k];
      product[k] = quadrature.weights[first + k];
    }
    const auto take_in = [&](int32_t i) {
      const double share = path.demands[i].share;
      const double gain = gains[i];
#pragma GCC unroll 4
      for (int32_t k = 0; k < kBlockPoints; ++k) product[k] *= share + points[k] * gain;
    };
    for (int32_t i = 0; i < width; ++i) {
      std::ranges::copy(product, befores + i * kBlockPoints);
      take_in(i);
    }
    product.fill(path.value);
    for (int32_t i = width; i-- > 0;) {
      const double* before = befores + i * kBlockPoints;
      sums[path.demands[i].player] +=
          gains[i] * ((before[0] * product[0] + before[2] * product[2]) +
                      (before[1] * product[1] + before[3] * product[3]));
      take_in(i);
    }
  }
}

PathScratch CoverBackground::make_scratch() const {
  return {.numbers = std::vector<double>(size_t{1 + kBlockPoints} * widest_path_)};
}

}  // namespace tael::tree_shap
