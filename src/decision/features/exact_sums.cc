#include "decision/features/exact_sums.h"

#include <algorithm>
#include <cmath>

namespace tael::decision {
namespace {

constexpr long double kUnitsInOne = 1e9L;
constexpr int kEraShift = 5;  // An era has 32 half-lives.
constexpr int64_t kErasKept = 4;

// 2^(time / half-life), as `mantissa` x 2^(exponent - 52).
struct Weight {
  Weight(int64_t time, int64_t half_life) : exponent(time / half_life) {
    if (time % half_life < 0) --exponent;
    const auto rest = static_cast<double>(time - exponent * half_life);
    mantissa = static_cast<int64_t>(std::exp2(rest / static_cast<double>(half_life)) * 0x1p52);
  }

  int64_t exponent;
  int64_t mantissa;
};

Uint128 magnitude(Int128 number) { return number < 0 ? -static_cast<Uint128>(number) : number; }

}  // namespace

ExactSum::ExactSum(double number) {
  // A float64 of a million or more has no ninth decimal: its last digits are noise from the binary
  // form, and are dropped so that 12345678.91 adds exactly that.
  const double size = std::abs(number);
  const int64_t step = size < 1e6 ? 1 : size < 1e9 ? 1'000 : size < 1e12 ? 1'000'000 : 10'000'000;
  const auto whole = static_cast<int64_t>(number);
  const int64_t steps =
      std::llround((number - static_cast<double>(whole)) * (1e9 / static_cast<double>(step)));
  units_ = Int128{whole} * 1'000'000'000 + steps * step;
}

double ExactSum::divided_by(double divisor) const {
  // Nearly all sums fit 64 bits, and arithmetic on 128 is many times slower.
  const auto narrow = static_cast<int64_t>(units_);
  const bool is_narrow = narrow == units_;
  // Two exact operands give a correctly rounded quotient. A wider type would round twice.
  if (divisor == 1) {
    const Int128 millionths = is_narrow ? narrow / 1000 : units_ / 1000;
    if (millionths * 1000 == units_ && magnitude(millionths) < Uint128{1} << 53)
      return static_cast<double>(static_cast<int64_t>(millionths)) / 1e6;
  }
  const long double units =
      is_narrow ? static_cast<long double>(narrow) : static_cast<long double>(units_);
  return static_cast<double>(units / (kUnitsInOne * divisor));
}

Int256 Int256::product(Int128 a, Int128 b) {
  Int256 left;
  left.low_ = magnitude(a);
  const Uint128 right = magnitude(b);
  Int256 result = left.times(static_cast<uint64_t>(right));
  const Int256 upper = left.times(static_cast<uint64_t>(right >> 64));
  Int256 shifted;
  shifted.low_ = upper.low_ << 64;
  shifted.high_ = upper.high_ << 64 | upper.low_ >> 64;
  result += shifted;
  return (a < 0) != (b < 0) ? result.negated() : result;
}

void Int256::operator+=(const Int256& other) {
  high_ += other.high_ + (__builtin_add_overflow(low_, other.low_, &low_) ? 1 : 0);
}

Int256 Int256::negated() const {
  Int256 result;
  result.low_ = -low_;
  result.high_ = low_ == 0 ? -high_ : ~high_;
  return result;
}

Int256 Int256::times(uint64_t factor) const {
  const Uint128 first = Uint128{static_cast<uint64_t>(low_)} * factor;
  const Uint128 second = (low_ >> 64) * factor + (first >> 64);
  Int256 result;
  result.low_ = second << 64 | static_cast<uint64_t>(first);
  result.high_ = high_ * factor + (second >> 64);
  return result;
}

long double Int256::rounded() const {
  if (high_ >> 127 != 0) return -negated().rounded();
  long double number = 0;
  for (const Uint128 part : {high_ >> 64, high_, low_ >> 64, low_})
    number = number * 0x1p64L + static_cast<uint64_t>(part);
  return number;
}

void Int256::unpack(Unpacker& unpacker) {
  low_ = unpacker.long_count();
  high_ = unpacker.long_integer();
}

double standard_deviation(int64_t count, ExactSum sum, const Int256& squares) {
  Int256 spread = squares.times(count);
  spread -= Int256::product(sum.units(), sum.units());
  const long double pairs = static_cast<long double>(count) * (count - 1);
  return static_cast<double>(std::sqrt(spread.rounded() / pairs) / kUnitsInOne);
}

void DecayedSums::add(int64_t time, ExactSum value, int64_t half_life, int sign) {
  const Weight weight(time, half_life);
  const int64_t era = weight.exponent >> kEraShift;
  const Int128 scaled = sign * (Int128{weight.mantissa} << (weight.exponent - (era << kEraShift)));
  add({era, scaled, Int256::product(value.units(), scaled)});
}

void DecayedSums::add(const Era& era) {
  if (!eras_.empty() && era.number <= eras_.back().number - kErasKept) return;
  auto place = std::ranges::lower_bound(eras_, era.number, {}, &Era::number);
  if (place == eras_.end() || place->number != era.number)
    place = eras_.insert(place, {era.number});
  place->weights += era.weights;
  place->products += era.products;
  const int64_t newest = eras_.back().number;
  std::erase_if(eras_, [&](const Era& each) {
    return each.weights == 0 || each.number <= newest - kErasKept;
  });
}

void DecayedSums::merge(const DecayedSums& other) {
  for (const Era& era : other.eras_) add(era);
}

// Weighed from the start of the newest era.
DecayedSums::Totals DecayedSums::totals() const {
  Totals totals;
  for (const Era& era : eras_) {
    const long double scale =
        1.0L / (Uint128{1} << ((eras_.back().number - era.number) << kEraShift));
    totals.weights += static_cast<long double>(era.weights) * scale;
    totals.products += era.products.rounded() * scale;
  }
  return totals;
}

double DecayedSums::as_of(long double total, int64_t time, int64_t half_life,
                          long double unit) const {
  if (eras_.empty()) return 0;
  const Weight now(time, half_life);
  const int64_t halvings =
      std::min<int64_t>(now.exponent - (eras_.back().number << kEraShift), 4096);
  return static_cast<double>(std::ldexp(total / now.mantissa / unit, static_cast<int>(-halvings)));
}

double DecayedSums::count(int64_t time, int64_t half_life) const {
  return as_of(totals().weights, time, half_life, 1);
}

double DecayedSums::sum(int64_t time, int64_t half_life) const {
  return as_of(totals().products, time, half_life, kUnitsInOne);
}

double DecayedSums::mean() const {
  const Totals all = totals();
  return eras_.empty() ? NAN : static_cast<double>(all.products / all.weights / kUnitsInOne);
}

void DecayedSums::pack(Packer& packer) const {
  packer.count(eras_.size());
  for (const Era& era : eras_) era.products.pack(packer.integer(era.number).integer(era.weights));
}

void DecayedSums::unpack(Unpacker& unpacker) {
  for (uint64_t left = unpacker.count(); left > 0; --left) {
    Era& era = eras_.emplace_back(Era{unpacker.integer(), unpacker.long_integer()});
    era.products.unpack(unpacker);
  }
}

}  // namespace tael::decision
