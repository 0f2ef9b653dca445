#include "decision/rules/estimate.h"

#include <algorithm>

#include "decision/rules/scratch.h"

namespace tael::decision {
namespace {

// One rounding, or the step from a float64 to the shortest decimal that spells it, moves a number
// by at most 2^-53 of itself. The rest of the margin covers underflow, and the rounding of the
// bound itself.
Estimate rounded_estimate(double value, double error) {
  return {value, error * (1 + 0x1p-40) + std::abs(value) * 0x1p-51 + 0x1p-400};
}

Estimate estimate_of(const Value& value) {
  return value.is_present() ? rounded_estimate(value.number(), 0) : Estimate();
}

Estimate estimate_operation(Function::Exact operation, Estimate a, Estimate b) {
  using enum Function::Exact;
  switch (operation) {
    case Same: return a;
    case Negate: return {-a.value, a.error};
    case Abs: return {std::abs(a.value), a.error};
    case Least: return {std::min(a.value, b.value), a.error + b.error};
    case Greatest: return {std::max(a.value, b.value), a.error + b.error};
    case Add: return rounded_estimate(a.value + b.value, a.error + b.error);
    case Subtract: return rounded_estimate(a.value - b.value, a.error + b.error);
    case Multiply:
      return rounded_estimate(
          a.value * b.value, std::abs(a.value) * b.error + (std::abs(b.value) + b.error) * a.error);
    case Divide: {
      if (!(std::abs(b.value) > 2 * b.error)) return {};
      const double quotient = a.value / b.value;
      return rounded_estimate(
          quotient, (a.error + std::abs(quotient) * b.error) / (std::abs(b.value) - b.error));
    }
    default: return {};
  }
}

Estimate estimate_term(const Term& term, std::span<const Value> slots);

Estimate estimate_feature(const Term& definition, std::span<const Value> slots) {
  if (!definition.uses_scratch) return estimate_term(definition, slots);
  std::optional<Estimate>& known = Scratch::of_thread().known[&definition].estimate;
  if (!known) known = estimate_term(definition, slots);
  return *known;
}

Estimate estimate_fold(const Term& term, std::span<const Value> slots) {
  if (!term.arguments[0].is_exact_as_float) return {};
  const Scratch::Temporaries temporaries;
  const Value list = term.arguments[0].evaluate(slots);
  if (!list.is_present()) return {};
  if (list.parts().empty()) return estimate_of(term.constant);
  Estimate total = estimate_of(list.parts()[0]);
  for (const Value& item : list.parts().subspan(1))
    total = estimate_operation(term.function->exact, total, estimate_of(item));
  return total;
}

Estimate estimate_step(const Term& term, std::span<const Value> slots) {
  const std::vector<Term>& arguments = term.arguments;
  switch (term.kind) {
    case Term::Kind::Variable: return estimate_feature(*term.definition, slots);
    case Term::Kind::Fold: return estimate_fold(term, slots);
    case Term::Kind::Call:
      if (term.function->exact == Function::Exact::None) return {};
      return estimate_operation(
          term.function->exact, estimate_term(arguments[0], slots),
          arguments.size() == 2 ? estimate_term(arguments[1], slots) : Estimate());
    case Term::Kind::OrValue: return estimate_term(arguments[0], slots);
    case Term::Kind::Choice: {
      const Value condition = arguments[0].evaluate(slots);
      if (!condition.is_present()) return {};
      return estimate_term(arguments[condition.boolean() ? 1 : 2], slots);
    }
    default: return {};
  }
}

Estimate estimate_term(const Term& term, std::span<const Value> slots) {
  if (term.is_exact_as_float) return estimate_of(term.evaluate_quickly(slots));
  const Estimate estimate = estimate_step(term, slots);
  return term.whole && !(std::abs(estimate.value) + estimate.error < 0x1p62) ? Estimate()
                                                                             : estimate;
}

}  // namespace

std::optional<int> compare_by_estimate(const Term& a, const Term& b, std::span<const Value> slots) {
  const Estimate gap = estimate_operation(Function::Exact::Subtract, estimate_term(a, slots),
                                          estimate_term(b, slots));
  if (!(std::abs(gap.value) > gap.error)) return std::nullopt;
  return gap.value < 0 ? -1 : 1;
}

}  // namespace tael::decision
