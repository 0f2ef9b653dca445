#pragma once

#include <cstdint>
#include <vector>

#include "decision/features/packing.h"

// The sums behind windows are whole numbers, so they depend on neither the order of their terms nor
// how those were grouped, and a term can be taken out again. That is why a stored summary, a
// sliding backfill and a plain loop give the same bits. docs/internals/windows.md has the formulas.

namespace tael::decision {

// A sum in billionths.
class ExactSum {
 public:
  // For each term. It leaves room for a hundred billion of them.
  static constexpr double kLargest = 1e18;

  ExactSum() = default;
  explicit ExactSum(double number);

  Int128 units() const { return units_; }
  void operator+=(ExactSum other) { units_ += other.units_; }
  void operator-=(ExactSum other) { units_ -= other.units_; }
  double divided_by(double divisor = 1) const;

  void pack(Packer& packer) const { packer.integer(units_); }
  void unpack(Unpacker& unpacker) { units_ = unpacker.long_integer(); }

 private:
  Int128 units_ = 0;
};

// A whole number of 256 bits, in two's complement.
class Int256 {
 public:
  static Int256 product(Int128 a, Int128 b);

  void operator+=(const Int256& other);
  void operator-=(const Int256& other) { *this += other.negated(); }
  Int256 times(uint64_t factor) const;
  // Rounded once for each 64 bits, from the highest down.
  long double rounded() const;

  void pack(Packer& packer) const { packer.count(low_).integer(static_cast<Int128>(high_)); }
  void unpack(Unpacker& unpacker);

 private:
  Int256 negated() const;

  Uint128 low_ = 0;
  Uint128 high_ = 0;
};

// The standard deviation of a sample of two or more, given the sum of the squares of their units.
double standard_deviation(int64_t count, ExactSum sum, const Int256& squares);

// The count and the sum of events that each weigh 2^(time / half-life).
//
// Weights grow without bound, so time is cut into eras of 32 half-lives, and each era has sums of
// its own, weighed from its start. Only the newest event's era and the three before it count.
class DecayedSums {
 public:
  // `sign` is -1 to take out an event, which must be the oldest.
  void add(int64_t time, ExactSum value, int64_t half_life, int sign = 1);
  void merge(const DecayedSums& other);

  // As of a time, when an event of that time weighs 1.
  double count(int64_t time, int64_t half_life) const;
  double sum(int64_t time, int64_t half_life) const;
  // NaN with no events.
  double mean() const;

  void pack(Packer& packer) const;
  void unpack(Unpacker& unpacker);

 private:
  struct Era {
    int64_t number = 0;
    Int128 weights = 0;
    Int256 products;  // Of units and weights.
  };
  struct Totals {
    long double weights = 0;
    long double products = 0;
  };

  void add(const Era& era);
  Totals totals() const;
  double as_of(long double total, int64_t time, int64_t half_life, long double unit) const;

  std::vector<Era> eras_;  // Oldest first.
};

}  // namespace tael::decision
