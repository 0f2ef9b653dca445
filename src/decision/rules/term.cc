#include "decision/rules/term.h"

#include <array>

#include "decision/rules/exact.h"
#include "decision/rules/list_edits.h"

namespace tael::decision {
namespace {

using Slots = std::span<const Value>;

// Most arguments are leaves, and this spares them a call.
inline Value argument_value(const Term& term, Slots slots) {
  if (term.kind == Term::Kind::Variable) return slots[term.slot];
  return term.kind == Term::Kind::Constant ? term.constant : term.evaluate(slots);
}

Value evaluate_call(const Term& term, Slots slots) {
  const Value a = argument_value(term.arguments[0], slots);
  if (term.arguments.size() == 1) return a.is_present() ? term.function->apply(a, {}) : a;
  const Value b = argument_value(term.arguments[1], slots);
  return a.is_present() && b.is_present() ? term.function->apply(a, b) : absence_of(a, b);
}

// As in CEL, an argument that settles the result does so on either side of one that failed.
template <class Test>
Value find_settling(std::span<const Term> terms, bool result, Test test) {
  Value otherwise = Value::of_bool(!result);
  for (const Term& term : terms) {
    const Value value = test(term);
    if (!value.is_present())
      otherwise = absence_of(otherwise, value);
    else if (value.boolean() == result)
      return Value::of_bool(result);
  }
  return otherwise;
}

Value evaluate_comparison(const Term& term, Slots slots) {
  const Value order = compare_exactly(term.arguments[0], term.arguments[1], slots);
  return order.is_present() ? term.function->apply(order, Value::of_number(0)) : order;
}

Value evaluate_among(const Term& term, const Value& first, Slots slots) {
  const Term& sought = term.arguments[0];
  return find_settling(std::span(term.arguments).subspan(1), true, [&](const Term& entry) {
    const Value value = evaluate_exactly(entry, slots);
    if (!value.is_present()) return value;
    const bool are_floats = sought.is_exact_as_float && entry.is_exact_as_float;
    return Value::of_bool(value == first &&
                          (are_floats || compare_exactly(sought, entry, slots).number() == 0));
  });
}

Value evaluate_look_up(const Term& term, Slots slots) {
  std::array<Value, LookupTable::kMostKeys> keys;
  std::optional<Value> absent;
  for (size_t i = 0; i < term.arguments.size(); ++i) {
    keys[i] = evaluate_exactly(term.arguments[i], slots);
    if (!keys[i].is_present()) absent = absence_of(absent.value_or(Value()), keys[i]);
  }
  if (absent) return *absent;
  return term.table->find(std::span(keys).first(term.arguments.size()), term.header_may_be_row);
}

// The terms that look at their first argument before they choose what else to read.
Value evaluate_on_first(const Term& term, Slots slots) {
  const Value first = term.kind == Term::Kind::OrValue ? argument_value(term.arguments[0], slots)
                                                       : evaluate_exactly(term.arguments[0], slots);
  if (first.is_unavailable()) return first;
  if (term.kind == Term::Kind::Has) return Value::of_bool(first.is_present());
  if (term.kind == Term::Kind::OrValue)
    return first.is_present() ? first : argument_value(term.arguments[1], slots);
  if (first.is_missing()) return first;
  if (term.kind == Term::Kind::Choice)
    return argument_value(term.arguments[first.boolean() ? 1 : 2], slots);
  if (term.kind == Term::Kind::Among) return evaluate_among(term, first, slots);
  if (const std::optional<bool> edited = ListsAsOf::find(term.list->name(), first))
    return Value::of_bool(*edited);
  return Value::of_bool(first.type() == Type::Number ? term.list->contains(first.number())
                                                     : term.list->contains(first.string()));
}

}  // namespace

Value Term::evaluate(std::span<const Value> slots) const {
  switch (kind) {
    case Kind::Constant: return constant;
    case Kind::Variable: return slots[slot];
    case Kind::Call: return within_range(evaluate_call(*this, slots));
    case Kind::Compare: return evaluate_comparison(*this, slots);
    case Kind::All:
    case Kind::Any:
      return find_settling(arguments, kind == Kind::Any,
                           [&](const Term& term) { return argument_value(term, slots); });
    case Kind::LookUp: return evaluate_look_up(*this, slots);
    default: return evaluate_on_first(*this, slots);
  }
}

}  // namespace tael::decision
