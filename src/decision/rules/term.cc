#include "decision/rules/term.h"

#include <array>

namespace tael::decision {
namespace {

using Slots = std::span<const Value>;

// What could not be had outweighs what is missing, so that has() never hides an outage.
Value absence_of(const Value& a, const Value& b) {
  return a.is_unavailable() || b.is_unavailable() ? Value::unavailable() : Value();
}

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
template <class Settles>
Value find_settling(std::span<const Term> terms, Slots slots, bool result, Settles settles) {
  Value otherwise = Value::of_bool(!result);
  for (const Term& term : terms) {
    const Value value = argument_value(term, slots);
    if (!value.is_present())
      otherwise = absence_of(otherwise, value);
    else if (settles(value))
      return Value::of_bool(result);
  }
  return otherwise;
}

Value evaluate_look_up(const Term& term, Slots slots) {
  std::array<Value, LookupTable::kMostKeys> keys;
  std::optional<Value> absent;
  for (size_t i = 0; i < term.arguments.size(); ++i) {
    keys[i] = argument_value(term.arguments[i], slots);
    if (!keys[i].is_present()) absent = absence_of(absent.value_or(Value()), keys[i]);
  }
  return absent ? *absent : term.table->find(std::span(keys).first(term.arguments.size()));
}

// The terms that look at their first argument before they choose what else to read.
Value evaluate_on_first(const Term& term, Slots slots) {
  const Value first = argument_value(term.arguments[0], slots);
  if (first.is_unavailable()) return first;
  if (term.kind == Term::Kind::Has) return Value::of_bool(first.is_present());
  if (term.kind == Term::Kind::OrValue)
    return first.is_present() ? first : argument_value(term.arguments[1], slots);
  if (first.is_missing()) return first;
  if (term.kind == Term::Kind::Choice)
    return argument_value(term.arguments[first.boolean() ? 1 : 2], slots);
  if (term.kind == Term::Kind::Among) {
    return find_settling(std::span(term.arguments).subspan(1), slots, true,
                         [&](const Value& value) { return value == first; });
  }
  return Value::of_bool(first.type() == Type::Number ? term.list->contains(first.number())
                                                     : term.list->contains(first.string()));
}

}  // namespace

Value Term::evaluate(std::span<const Value> slots) const {
  switch (kind) {
    case Kind::Constant: return constant;
    case Kind::Variable: return slots[slot];
    case Kind::Call: return evaluate_call(*this, slots);
    case Kind::All:
      return find_settling(arguments, slots, false, [](const Value& v) { return !v.boolean(); });
    case Kind::Any:
      return find_settling(arguments, slots, true, [](const Value& v) { return v.boolean(); });
    case Kind::LookUp: return evaluate_look_up(*this, slots);
    default: return evaluate_on_first(*this, slots);
  }
}

}  // namespace tael::decision
