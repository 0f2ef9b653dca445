#pragma once

#include <compare>
#include <cstdint>

#include <boost/multiprecision/cpp_int.hpp>

namespace tael::decision {

// An exact rational number. It is not kept in lowest terms, since the expressions of a policy are
// too short for that to pay.
class Fraction {
 public:
  Fraction() = default;
  // The shortest decimal that reads back as this finite number, so that 0.1 is one tenth.
  static Fraction of(double number);

  // The nearest float64.
  double to_double() const;
  // The bits that its two parts take together.
  int64_t bits() const;
  int sign() const { return numerator_.sign(); }

  Fraction operator-() const { return {-numerator_, denominator_}; }
  Fraction operator+(const Fraction& other) const;
  Fraction operator-(const Fraction& other) const { return *this + -other; }
  Fraction operator*(const Fraction& other) const;
  // The divisor is not zero.
  Fraction operator/(const Fraction& other) const;
  Fraction power(unsigned exponent) const;

  Fraction floor() const;
  Fraction trunc() const { return {numerator_ / denominator_, 1}; }

  std::strong_ordering operator<=>(const Fraction& other) const;

 private:
  using Integer = boost::multiprecision::number<boost::multiprecision::cpp_int_backend<>,
                                                boost::multiprecision::et_off>;

  Fraction(Integer numerator, Integer denominator)
      : numerator_(std::move(numerator)), denominator_(std::move(denominator)) {}

  Integer numerator_ = 0;
  Integer denominator_ = 1;  // Above zero.
};

}  // namespace tael::decision
