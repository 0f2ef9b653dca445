#include "decision/rules/exact.h"

#include <optional>

#include "decision/rules/scratch.h"

namespace tael::decision {
namespace {

// A result with more bits than this, about 5,000 digits, is rounded to float64.
constexpr int64_t kMostFractionBits = 16'384;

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

ExactNumber exact_step(const Term& term, const ExactNumber& a, const ExactNumber& b) {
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

ExactNumber exact_fold(const Term& term, std::span<const Value> slots) {
  const Scratch::Temporaries temporaries;
  const Value list = term.arguments[0].evaluate(slots);
  if (!list.is_present()) return ExactNumber::of(list);
  if (list.parts().empty()) return ExactNumber::of(term.constant);
  const Scratch& scratch = Scratch::of_thread();
  ExactNumber total = scratch.exact_of(list.parts()[0]);
  for (const Value& item : list.parts().subspan(1))
    total = exact_step(term, total, scratch.exact_of(item));
  return total;
}

ExactNumber exact_feature(const Term& definition, std::span<const Value> slots) {
  if (!definition.uses_scratch) return exact_number(definition, slots);
  std::optional<ExactNumber>& known = Scratch::of_thread().known[&definition].exact;
  if (!known) known = exact_number(definition, slots);
  return *known;
}

ExactNumber exact_number(const Term& term, std::span<const Value> slots) {
  if (term.is_exact_as_float) return ExactNumber::of(term.evaluate(slots));
  if (term.kind == Term::Kind::Variable) return exact_feature(*term.definition, slots);
  if (term.kind == Term::Kind::Fold) return exact_fold(term, slots);
  if (term.kind == Term::Kind::Item || term.arguments[0].type == Type::List)
    return Scratch::of_thread().exact_of(term.evaluate(slots));
  if (term.kind == Term::Kind::Call) {
    return exact_step(term, exact_number(term.arguments[0], slots),
                      term.arguments.size() == 2 ? exact_number(term.arguments[1], slots)
                                                 : ExactNumber{Fraction()});
  }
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

Value order_of(const ExactNumber& first, const ExactNumber& second) {
  if (!first.is_present() || !second.is_present())
    return absence_of(first.otherwise, second.otherwise);
  const std::partial_ordering order =
      first.fraction && second.fraction
          ? std::partial_ordering(*first.fraction <=> *second.fraction)
          : beside_infinity(first) <=> beside_infinity(second);
  return Value::of_number(std::is_gt(order) - std::is_lt(order));
}

bool needs_fractions(const Term& term) {
  return !term.is_exact_as_float && term.type == Type::Number;
}

}  // namespace

Value evaluate_exactly(const Term& term, std::span<const Value> slots) {
  return needs_fractions(term) ? exact_number(term, slots).nearest() : term.evaluate_quickly(slots);
}

Value compare_exactly(const Term& a, const Term& b, std::span<const Value> slots) {
  return order_of(exact_number(a, slots), exact_number(b, slots));
}

Value evaluate_as_item(const Term& term, std::span<const Value> slots) {
  if (term.type == Type::String || is_nested(term.type)) return term.evaluate(slots);
  Value value;
  ExactNumber exact;
  {
    const Scratch::Temporaries temporaries;
    value = term.evaluate_quickly(slots);
    if (!needs_fractions(term)) return value;
    exact = exact_number(term, slots);
  }
  if (!exact.is_present()) return exact.otherwise;
  // Float64 may have had no value where paper has one, as for an overflow less another.
  const Value number = value.is_present() ? value : exact.nearest();
  return Scratch::of_thread().with_exact(number, std::move(exact));
}

bool are_same_items(const Value& a, const Value& b) {
  if (a.type() != Type::Number || (a.exact_place() == 0 && b.exact_place() == 0)) return a == b;
  const Scratch& scratch = Scratch::of_thread();
  return order_of(scratch.exact_of(a), scratch.exact_of(b)).number() == 0;
}

}  // namespace tael::decision
