#include "ops/scalar_math.h"

#include <bit>
#include <cmath>
#include <limits>

#include <gtest/gtest.h>

#include "support/random.h"

namespace tael::test {
namespace {

template <class T>
struct Function {
  const char* name;
  T (*ours)(T);
  long double (*exact)(long double);
  double most_ulps;  // As docs/internals/numerics.md states.
  T largest = std::numeric_limits<T>::infinity();
};

// In units of the last place of the exact result. Special values must be exact, signs included.
template <class T>
double error_of(T got, long double exact) {
  const T nearest = static_cast<T>(exact);
  if (std::isnan(nearest) || std::isnan(got))
    return std::isnan(nearest) == std::isnan(got) ? 0 : INFINITY;
  if (std::signbit(got) != std::signbit(nearest)) return INFINITY;
  if (std::isinf(nearest)) return got == nearest ? 0 : INFINITY;
  const T size = std::abs(nearest);
  return std::abs(got - exact) /
         std::max(size - std::nextafter(size, T(0)), std::numeric_limits<T>::denorm_min());
}

template <class T>
void expect_accurate() {
  using Limits = std::numeric_limits<T>;
  // Where exp(-x) overflows, sigmoid gives 0 for a denormal.
  const T overflow = std::log(Limits::max()) - 1;
  const Function<T> functions[] = {
      {"exp", math::exp<T>, expl, 2},
      {"expm1", math::expm1<T>, expm1l, 3},
      {"log", math::log<T>, logl, 2},
      {"log1p", math::log1p<T>, log1pl, 3},
      {"tanh", math::tanh<T>, tanhl, 4},
      {"sigmoid", math::sigmoid<T>, [](long double x) { return 1 / (1 + expl(-x)); }, 4, overflow},
      {"erf", math::erf<T>, erfl, sizeof(T) == 4 ? 2.0 : 24.0},
      {"sin", math::sin<T>, sinl, 3, T(1e12)},
      {"cos", math::cos<T>, cosl, 3, T(1e12)},
  };
  Random random(1);
  std::vector<T> points{0,
                        1,
                        Limits::denorm_min(),
                        Limits::min(),
                        Limits::max(),
                        Limits::infinity(),
                        Limits::quiet_NaN()};
  for (int draw = 0; draw < 10'000; ++draw) {
    points.push_back(std::bit_cast<T>(static_cast<math::Word<T>>(random.bits())));
    for (const double range : {1.0, 7.0, 1.2 * overflow})
      points.push_back(static_cast<T>(random.uniform() * range));
  }
  for (const Function<T>& function : functions) {
    for (const T point : points) {
      if (std::abs(point) > function.largest) continue;
      for (const T x : {point, -point}) {
        ASSERT_LE(error_of(function.ours(x), function.exact(x)), function.most_ulps)
            << function.name << " of " << x;
      }
    }
  }
}

TEST(ScalarMath, Float32IsAccurate) { expect_accurate<float>(); }
TEST(ScalarMath, Float64IsAccurate) { expect_accurate<double>(); }

TEST(ScalarMath, PowerFollowsTheCLibrary) {
  const float values[] = {0, 0.5F, 1, 2, 3, 2.7F, 65, 100, 1e-30F, 1e30F, INFINITY, NAN};
  for (const float base : values) {
    for (const float exponent : values) {
      for (const auto& [x, y] :
           {std::pair{base, exponent}, {-base, exponent}, {base, -exponent}, {-base, -exponent}}) {
        EXPECT_LE(error_of(math::power(x, y), powl(x, y)), 1) << x << " to the " << y;
      }
    }
  }
  EXPECT_EQ(math::power<int64_t>(-3, 5), -243);
  EXPECT_EQ(math::power<int64_t>(2, -1), 0);
}

TEST(ScalarMath, EdgesAreAsDocumented) {
  EXPECT_TRUE(std::signbit(math::minimum(0.0F, -0.0F)) && std::signbit(math::minimum(-0.0F, 0.0F)));
  EXPECT_FALSE(std::signbit(math::maximum(0.0F, -0.0F)) ||
               std::signbit(math::maximum(-0.0F, 0.0F)));
  EXPECT_TRUE(std::isnan(math::minimum(NAN, 1.0F)) && std::isnan(math::maximum(1.0F, NAN)));
  EXPECT_TRUE(std::isnan(math::relu(NAN)));
  EXPECT_FALSE(std::signbit(math::relu(-0.0F)));
  EXPECT_EQ(math::round(2.5F), 2);
  EXPECT_EQ(math::cast<int32_t>(NAN), 0);
  EXPECT_EQ(math::cast<int32_t>(3e9F), INT32_MAX);
  EXPECT_EQ(math::cast<int64_t>(-1e300), INT64_MIN);
  EXPECT_EQ(math::cast<uint8_t>(-3.0F), 0);
  EXPECT_EQ(math::cast<int8_t>(-2.9), -2);
  EXPECT_EQ(math::divide(7, 0), 0);
  EXPECT_EQ(math::divide(INT32_MIN, -1), INT32_MIN);
  EXPECT_EQ(math::floor_mod(-7, 3), 2);
  EXPECT_EQ(math::trunc_mod(-7, 3), -1);
}

TEST(ScalarMath, HalvesConvertAsTheCompilerDoes) {
  for (uint32_t bits = 0; bits <= 0xffff; ++bits) {
    const auto half = static_cast<uint16_t>(bits);
    const float wide = std::bit_cast<_Float16>(half);
    ASSERT_EQ(error_of(math::cast<float>(math::Float16{half}), wide), 0) << bits;
    if (!std::isfinite(wide)) continue;
    const float next = std::bit_cast<_Float16>(static_cast<uint16_t>(half + 1));
    const float tie = std::isinf(next) ? std::copysign(65520.0F, wide) : (wide + next) / 2;
    for (const float x : {wide, tie, std::nextafter(tie, 0.0F), std::nextafter(tie, 2 * tie)}) {
      ASSERT_EQ(math::cast<math::Float16>(x).bits,
                std::bit_cast<uint16_t>(static_cast<_Float16>(x)))
          << x;
    }
  }
  EXPECT_EQ(math::cast<math::BFloat16>(0x1.01p0F).bits, 0x3f80);  // Ties go to even.
  EXPECT_EQ(math::cast<math::BFloat16>(0x1.03p0F).bits, 0x3f82);
}

}  // namespace
}  // namespace tael::test
