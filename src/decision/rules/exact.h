#pragma once

#include <cstdint>
#include <span>

#include "decision/rules/term.h"

// Arithmetic as it comes out on paper. Each float64 that a term reads stands for the shortest
// decimal that spells it, and a derived feature for its own expression. Sums, products, quotients
// and roundings of those are exact fractions. What no fraction holds, such as a logarithm or an
// infinity, is computed in float64 from the nearest values of its arguments.

namespace tael::decision {

// A derived feature whose expression has more terms than this, with those of the features that it
// reads, stands for its float64. That bounds the work for features that are built on each other.
constexpr int32_t kMostExactTerms = 1000;

// The float64 nearest to the exact value of a term. A term of another type is simply evaluated.
Value evaluate_exactly(const Term& term, std::span<const Value> slots);

// For two terms that are numbers: -1, 0 or 1 as the first is less than, equal to or greater than
// the second. It is not present if one of them is not.
Value compare_exactly(const Term& a, const Term& b, std::span<const Value> slots);

// The value of a term as an item of a list. A computed number is its float64, as evaluate() gives
// it, and also carries its exact value. These last as long as the Scratch keeps them.
Value evaluate_as_item(const Term& term, std::span<const Value> slots);
// For two items that are present, and neither lists nor objects.
bool are_same_items(const Value& a, const Value& b);

}  // namespace tael::decision
