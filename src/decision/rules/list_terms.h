#pragma once

#include <span>

#include "decision/rules/term.h"

namespace tael::decision {

// For the kinds of term that make a list or go through one: List, Exists, Every, Filter, Map, Fold
// and InItems.
Value evaluate_list_term(const Term& term, std::span<const Value> slots);

// As in CEL, a test that settles the result does so on either side of one that failed.
template <class Things, class Test>
Value find_settling(const Things& things, bool result, Test test) {
  Value otherwise = Value::of_bool(!result);
  for (const auto& thing : things) {
    const Value value = test(thing);
    if (!value.is_present())
      otherwise = absence_of(otherwise, value);
    else if (value.boolean() == result)
      return Value::of_bool(result);
  }
  return otherwise;
}

}  // namespace tael::decision
