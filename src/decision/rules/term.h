#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decision/rules/functions.h"
#include "decision/rules/lookup_table.h"
#include "decision/rules/named_list.h"
#include "decision/rules/structure.h"

namespace re2 {
class RE2;
}

namespace tael::decision {

class TimeZone;

// A node of a checked expression.
struct Term {
  enum class Kind : uint8_t {
    Constant,
    Variable,
    Call,
    Compare,    // A call that compares numbers whose exact values must be worked out.
    All,        // a && b && ...
    Any,        // a || b || ...
    Choice,     // a ? b : c
    Has,        // has(a)
    OrValue,    // a.orValue(b)
    Among,      // a in [b, c, ...]
    InList,     // a in lists.NAME
    LookUp,     // tables.NAME[a][b]...
    Matches,    // a.matches('pattern')
    LocalTime,  // The timestamp whose parts in UTC are those of a in the zone b.
    Member,     // a.NAME
    Item,       // The x of a loop.
    List,       // [a, b, ...]
    Exists,     // a.exists(x, b)
    Every,      // a.all(x, b)
    Filter,     // a.filter(x, b)
    Map,        // a.map(x, b)
    Fold,       // a.sum(), a.min() or a.max(): its function joins two items.
    InItems,    // b in a
  };

  Kind kind = Kind::Constant;
  Type type = Type::Bool;
  std::vector<Term> arguments;

  // Of a list or an object, and of what is taken out of one. Null otherwise.
  std::shared_ptr<const Structure> structure;

  Value constant;                                 // Of a fold, what an empty list gives.
  std::shared_ptr<const std::string> characters;  // Of a constant string.
  int32_t slot = 0;  // Of a member, its place. Of a loop and its item, the loop's depth.
  const Function* function = nullptr;
  std::shared_ptr<const NamedList> list;
  std::shared_ptr<const LookupTable> table;
  bool header_may_be_row = false;          // As LookupTable::find takes it.
  std::shared_ptr<const Term> definition;  // Of a variable that is a derived feature.
  std::shared_ptr<const re2::RE2> pattern;
  std::vector<std::shared_ptr<const TimeZone>> zones;  // Those that a local time may be in.

  // Whether evaluate() gives the value that the term has on paper or, for a list, that each of its
  // items has. See exact.h.
  bool is_exact_as_float = true;
  bool uses_scratch = false;       // It, or a term within it, makes strings or lists or has a loop.
  int32_t nested_comparisons = 0;  // How deep the terms of the kind Compare lie within each other.

  // For the checker.
  size_t offset = 0;
  int32_t height = 0;
  int64_t weight = 1;     // The terms that an exact evaluation visits.
  int64_t steps = 1;      // The terms that an evaluation visits, on the longest lists.
  bool whole = false;     // As Function::Whole.
  bool is_fixed = false;  // It is a constant, or arithmetic on constants.

  Value evaluate(std::span<const Value> slots) const;
  // The same. Most arguments are leaves, and this spares them a call.
  Value evaluate_quickly(std::span<const Value> slots) const {
    if (kind == Kind::Variable && type != Type::List) return slots[slot];
    return kind == Kind::Constant ? constant : evaluate(slots);
  }

  // As in CEL, a whole result that 64 bits cannot hold has no value.
  Value within_range(const Value& result) const {
    return whole && result.is_present() && !(std::abs(result.number()) < 0x1p63) ? Value() : result;
  }
};

// Whether two terms compute the same thing in the same way.
bool are_same_terms(const Term& a, const Term& b);

// For a term of the kind Matches: a short text that its pattern is likely to match.
std::string likely_match(const Term& term);

// For a caller that evaluates terms itself: before each, as Expression::evaluate does.
void forget_earlier_evaluations();

}  // namespace tael::decision
