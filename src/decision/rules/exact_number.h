#pragma once

#include <cmath>
#include <optional>

#include "decision/rules/fraction.h"
#include "decision/rules/value.h"

namespace tael::decision {

// A number as it is on paper. It has a fraction if it is present and finite.
struct ExactNumber {
  std::optional<Fraction> fraction;
  Value otherwise;

  static ExactNumber of(const Value& value) {
    if (!value.is_present() || std::isinf(value.number())) return {std::nullopt, value};
    return {Fraction::of(value.number())};
  }
  bool is_present() const { return fraction || otherwise.is_present(); }
  Value nearest() const { return fraction ? Value::of_number(fraction->to_double()) : otherwise; }
};

// A float64, and how far from it the value on paper can be. Where that is not known, the error is
// infinite or NaN.
struct Estimate {
  double value = 0;
  double error = INFINITY;
};

}  // namespace tael::decision
