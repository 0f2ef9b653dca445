#include "decision/rules/fraction.h"

#include <charconv>
#include <cmath>

namespace tael::decision {

Fraction Fraction::of(double number) {
  if (std::abs(number) < 0x1p53 && number == std::trunc(number))
    return {static_cast<int64_t>(number), 1};
  // The text has the form "1.02413e+03".
  char text[32];
  const char* end =
      std::to_chars(text, std::end(text), std::abs(number), std::chars_format::scientific).ptr;
  int64_t digits = 0;
  int count = 0;
  const char* next = text;
  for (; *next != 'e'; ++next) {
    if (*next == '.') continue;
    digits = digits * 10 + (*next - '0');
    ++count;
  }
  int exponent = 0;
  std::from_chars(next + (next[1] == '+' ? 2 : 1), end, exponent);
  exponent -= count - 1;
  if (number < 0) digits = -digits;
  Integer scale = pow(Integer(10), static_cast<unsigned>(std::abs(exponent)));
  return exponent < 0 ? Fraction(digits, std::move(scale)) : Fraction(digits * scale, 1);
}

double Fraction::to_double() const {
  if (sign() == 0) return 0;
  // The quotient is scaled to 63 or 64 bits. Its last bit notes any remainder, so that the one
  // rounding, to 53 bits, goes the right way.
  const Integer size = abs(numerator_);
  const int shift = 63 - static_cast<int>(msb(size)) + static_cast<int>(msb(denominator_));
  Integer quotient;
  Integer remainder;
  divide_qr(size << std::max(shift, 0), denominator_ << std::max(-shift, 0), quotient, remainder);
  const uint64_t scaled = quotient.convert_to<uint64_t>() | (remainder.is_zero() ? 0 : 1);
  return sign() * std::ldexp(static_cast<double>(scaled), -shift);
}

int64_t Fraction::bits() const {
  return static_cast<int64_t>(msb(denominator_) + (sign() == 0 ? 0 : msb(abs(numerator_)))) + 2;
}

Fraction Fraction::operator+(const Fraction& other) const {
  if (denominator_ == other.denominator_) return {numerator_ + other.numerator_, denominator_};
  // Over the least common denominator, a long sum of amounts stays as short as they are.
  const Integer common = gcd(denominator_, other.denominator_);
  const Integer scale = other.denominator_ / common;
  return {numerator_ * scale + other.numerator_ * (denominator_ / common), denominator_ * scale};
}

Fraction Fraction::operator*(const Fraction& other) const {
  return {numerator_ * other.numerator_, denominator_ * other.denominator_};
}

Fraction Fraction::operator/(const Fraction& other) const {
  return {numerator_ * other.denominator_ * other.sign(), denominator_ * abs(other.numerator_)};
}

Fraction Fraction::power(unsigned exponent) const {
  return {pow(numerator_, exponent), pow(denominator_, exponent)};
}

Fraction Fraction::floor() const {
  return {(sign() < 0 ? numerator_ - denominator_ + 1 : numerator_) / denominator_, 1};
}

std::strong_ordering Fraction::operator<=>(const Fraction& other) const {
  return (numerator_ * other.denominator_).compare(other.numerator_ * denominator_) <=> 0;
}

}  // namespace tael::decision
