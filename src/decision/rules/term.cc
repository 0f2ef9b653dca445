#include "decision/rules/term.h"

#include <algorithm>
#include <array>

#include <re2/re2.h>

#include "decision/rules/calendar.h"
#include "decision/rules/estimate.h"
#include "decision/rules/exact.h"
#include "decision/rules/list_edits.h"
#include "decision/rules/list_terms.h"
#include "decision/rules/scratch.h"
#include "decision/rules/time_zone.h"

namespace tael::decision {
namespace {

using Slots = std::span<const Value>;

Value evaluate_call(const Term& term, Slots slots) {
  const Term& first = term.arguments[0];
  // The text of a number is that of its value on paper.
  const Value a =
      term.type == Type::String ? evaluate_exactly(first, slots) : first.evaluate_quickly(slots);
  if (term.arguments.size() == 1) return a.is_present() ? term.function->apply(a, {}) : a;
  const Value b = term.arguments[1].evaluate_quickly(slots);
  return a.is_present() && b.is_present() ? term.function->apply(a, b) : absence_of(a, b);
}

Value evaluate_comparison(const Term& term, Slots slots) {
  // An estimate that fails has evaluated the comparisons within it for nothing, so the work could
  // double at each level.
  constexpr int32_t kMostEstimatedLevels = 3;
  const std::optional<int> sign =
      term.nested_comparisons <= kMostEstimatedLevels
          ? compare_by_estimate(term.arguments[0], term.arguments[1], slots)
          : std::nullopt;
  const Value order =
      sign ? Value::of_number(*sign) : compare_exactly(term.arguments[0], term.arguments[1], slots);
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

Value evaluate_local_time(const Term& term, Slots slots) {
  const Value time = term.arguments[0].evaluate_quickly(slots);
  const Value name = term.arguments[1].evaluate_quickly(slots);
  if (!time.is_present() || !name.is_present()) return absence_of(time, name);
  std::optional<int64_t> offset = parse_utc_offset(name.string());
  for (const std::shared_ptr<const TimeZone>& zone : term.zones) {
    if (zone->name() == name.string()) offset = zone->offset_at(time.micros());
  }
  return offset ? Value::of_timestamp(time.micros() + *offset) : Value();
}

// The terms that look at their first argument before they choose what else to read.
Value evaluate_on_first(const Term& term, Slots slots) {
  const Value first = term.kind == Term::Kind::OrValue ? term.arguments[0].evaluate_quickly(slots)
                                                       : evaluate_exactly(term.arguments[0], slots);
  if (first.is_unavailable()) return first;
  if (term.kind == Term::Kind::Has) return Value::of_bool(first.is_present());
  if (term.kind == Term::Kind::OrValue)
    return first.is_present() ? first : term.arguments[1].evaluate_quickly(slots);
  if (first.is_missing()) return first;
  if (term.kind == Term::Kind::Choice)
    return term.arguments[first.boolean() ? 1 : 2].evaluate_quickly(slots);
  if (term.kind == Term::Kind::Member) return first.member(term.slot);
  if (term.kind == Term::Kind::Matches)
    return Value::of_bool(RE2::PartialMatch(first.string(), *term.pattern));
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
    // A slot has only the float64 of each computed item, so such a list is made again.
    case Kind::Variable:
      return type == Type::List && !is_exact_as_float ? definition->evaluate(slots) : slots[slot];
    case Kind::Item: return Scratch::of_thread().items[slot];
    case Kind::Call: return within_range(evaluate_call(*this, slots));
    case Kind::Compare: return evaluate_comparison(*this, slots);
    case Kind::All:
    case Kind::Any:
      return find_settling(arguments, kind == Kind::Any,
                           [&](const Term& term) { return term.evaluate_quickly(slots); });
    case Kind::LookUp: return evaluate_look_up(*this, slots);
    case Kind::LocalTime: return evaluate_local_time(*this, slots);
    case Kind::List:
    case Kind::Exists:
    case Kind::Every:
    case Kind::Filter:
    case Kind::Map:
    case Kind::Fold:
    case Kind::InItems: return evaluate_list_term(*this, slots);
    default: return evaluate_on_first(*this, slots);
  }
}

bool are_same_terms(const Term& a, const Term& b) {
  return a.kind == b.kind && a.type == b.type && a.whole == b.whole && a.slot == b.slot &&
         a.constant == b.constant && a.function == b.function && a.list == b.list &&
         a.table == b.table && a.header_may_be_row == b.header_may_be_row &&
         std::ranges::equal(a.arguments, b.arguments, are_same_terms);
}

std::string likely_match(const Term& term) {
  constexpr int kLongest = 64;
  std::string first;
  std::string last;
  term.pattern->PossibleMatchRange(&first, &last, kLongest);
  return first;
}

void forget_earlier_evaluations() { Scratch::of_thread().clear(); }

}  // namespace tael::decision
