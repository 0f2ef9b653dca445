#include "decision/features/value_text.h"

#include <charconv>
#include <cmath>
#include <random>

#include <gtest/gtest.h>

namespace tael::decision {
namespace {

std::string text_of(double number) {
  std::string text;
  append_value(Value::of_number(number), text);
  return text;
}

TEST(ValueText, ANumberThatIsNotWholeHasTheTextThatTheStandardLibraryGivesIt) {
  const auto expect_same = [](double number) {
    if (number == std::trunc(number)) return;
    char expected[32];
    ASSERT_EQ(text_of(number),
              std::string(expected, std::to_chars(expected, std::end(expected), number).ptr));
  };
  std::mt19937_64 random(1);
  for (int i = 0; i < 100'000 && !HasFailure(); ++i) {
    const auto bits = static_cast<double>(static_cast<int64_t>(random()) >> (random() % 64));
    expect_same(std::ldexp(bits, -static_cast<int>(random() % 76)));
    expect_same(bits / std::pow(10, random() % 22));
  }
  for (int power = -12; power < 54; ++power) {
    for (const double near : {std::ldexp(1, power), std::pow(10, power / 3)}) {
      for (const double towards : {0.0, near, 1e300}) expect_same(std::nextafter(near, towards));
    }
  }
}

TEST(ValueText, WholeNumbersAndTheInfinities) {
  EXPECT_EQ(text_of(0), "0");
  EXPECT_EQ(text_of(-0.0), "-0.0");
  EXPECT_EQ(text_of(-1e15), "-1000000000000000");
  EXPECT_EQ(text_of(1e22), "1e+22");
  EXPECT_EQ(text_of(-INFINITY), "-Infinity");
}

}  // namespace
}  // namespace tael::decision
