#include "decision/rules/exact.h"

#include <optional>

#include "decision/rules/fraction.h"

namespace tael::decision {
namespace {

// A result with more bits than this, about 5,000 digits, is rounded to float64.
constexpr int64_t kMostFractionBits = 16'384;

// It has a fraction if it is present and finite.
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

std::optional<Fraction> exact_power(const Fraction& base, const Fraction& exponent) {
  const double times = std::abs(exponent.to_double());
  if (base.sign() == 0 || std::is_neq(exponent.trunc() <=> exponent) ||
      times * static_cast<double>(base.bits()) > kMostFractionBits)
    return std::nullopt;
  const Fraction power = base.power(static_cast<unsigned>(times));
  return exponent.sign() < 0 ? Fraction::of(1) / power : power;
}

// Nothing where the result is no fraction.
std::optional<Fraction> apply_exactly(Function::Exact operation, const Fraction& a,
                                      const Fraction& b) {
  using enum Function::Exact;
  switch (operation) {
    case Same: return a;
    case Negate: return -a;
    case Add: return a + b;
    case Subtract: return a - b;
    case Multiply: return a * b;
    case Divide: return b.sign() == 0 ? std::nullopt : std::optional(a / b);
    case Remainder: return b.sign() == 0 ? std::nullopt : std::optional(a - (a / b).trunc() * b);
    case Power: return exact_power(a, b);
    case Least: return b < a ? b : a;
    case Greatest: return a < b ? b : a;
    case Abs: return a.sign() < 0 ? -a : a;
    case Sign: return Fraction::of(a.sign());
    case Floor: return a.floor();
    case Ceil: return -(-a).floor();
    case Round: return (a + Fraction::of(0.5 * a.sign())).trunc();
    case Trunc: return a.trunc();
    case None: break;
  }
  return std::nullopt;
}

ExactNumber exact_number(const Term& term, std::span<const Value> slots);

ExactNumber exact_call(const Term& term, std::span<const Value> slots) {
  const ExactNumber a = exact_number(term.arguments[0], slots);
  const ExactNumber b =
      term.arguments.size() == 2 ? exact_number(term.arguments[1], slots) : ExactNumber{Fraction()};
  if (!a.is_present() || !b.is_present())
    return ExactNumber::of(absence_of(a.otherwise, b.otherwise));
  ExactNumber result;
  if (a.fraction && b.fraction)
    result.fraction = apply_exactly(term.function->exact, *a.fraction, *b.fraction);
  if (!result.fraction)
    result = ExactNumber::of(term.function->apply(a.nearest(), b.nearest()));
  else if (result.fraction->bits() > kMostFractionBits)
    result = ExactNumber::of(result.nearest());
  return term.whole && !term.within_range(result.nearest()).is_present() ? ExactNumber() : result;
}

ExactNumber exact_number(const Term& term, std::span<const Value> slots) {
  if (term.is_exact_as_float) return ExactNumber::of(term.evaluate(slots));
  if (term.kind == Term::Kind::Variable) return exact_number(*term.definition, slots);
  if (term.kind == Term::Kind::Call) return exact_call(term, slots);
  if (term.kind == Term::Kind::OrValue) {
    ExactNumber first = exact_number(term.arguments[0], slots);
    if (first.is_present() || first.otherwise.is_unavailable()) return first;
    return exact_number(term.arguments[1], slots);
  }
  const Value condition = term.arguments[0].evaluate(slots);
  if (!condition.is_present()) return ExactNumber::of(condition);
  return exact_number(term.arguments[condition.boolean() ? 1 : 2], slots);
}

// Every fraction lies between the infinities, so 0 can stand for it beside one.
double beside_infinity(const ExactNumber& number) {
  return number.fraction ? 0 : number.otherwise.number();
}

}  // namespace

Value evaluate_exactly(const Term& term, std::span<const Value> slots) {
  return term.is_exact_as_float ? term.evaluate(slots) : exact_number(term, slots).nearest();
}

Value compare_exactly(const Term& a, const Term& b, std::span<const Value> slots) {
  const ExactNumber first = exact_number(a, slots);
  const ExactNumber second = exact_number(b, slots);
  if (!first.is_present() || !second.is_present())
    return absence_of(first.otherwise, second.otherwise);
  const std::partial_ordering order =
      first.fraction && second.fraction
          ? std::partial_ordering(*first.fraction <=> *second.fraction)
          : beside_infinity(first) <=> beside_infinity(second);
  return Value::of_number(std::is_gt(order) - std::is_lt(order));
}

}  // namespace tael::decision
