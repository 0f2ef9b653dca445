#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "decision/rules/functions.h"
#include "decision/rules/lookup_table.h"
#include "decision/rules/named_list.h"

namespace tael::decision {

// A node of a checked expression.
struct Term {
  enum class Kind : uint8_t {
    Constant,
    Variable,
    Call,
    Compare,  // A call that compares numbers whose exact values must be worked out.
    All,      // a && b && ...
    Any,      // a || b || ...
    Choice,   // a ? b : c
    Has,      // has(a)
    OrValue,  // a.orValue(b)
    Among,    // a in [b, c, ...]
    InList,   // a in lists.NAME
    LookUp,   // tables.NAME[a][b]...
  };

  Kind kind = Kind::Constant;
  Type type = Type::Bool;
  std::vector<Term> arguments;

  Value constant;
  std::shared_ptr<const std::string> characters;  // Of a constant string.
  int32_t slot = 0;
  const Function* function = nullptr;
  std::shared_ptr<const NamedList> list;
  std::shared_ptr<const LookupTable> table;
  bool header_may_be_row = false;          // As LookupTable::find takes it.
  std::shared_ptr<const Term> definition;  // Of a variable that is a derived feature.

  // Whether evaluate() gives the value that the term has on paper. See exact.h.
  bool is_exact_as_float = true;

  // For the checker.
  size_t offset = 0;
  int32_t height = 0;
  int64_t weight = 1;     // The terms that an exact evaluation visits.
  bool whole = false;     // As Function::Whole.
  bool is_fixed = false;  // It is a constant, or arithmetic on constants.

  Value evaluate(std::span<const Value> slots) const;

  // As in CEL, a whole result that 64 bits cannot hold has no value.
  Value within_range(const Value& result) const {
    return whole && result.is_present() && !(std::abs(result.number()) < 0x1p63) ? Value() : result;
  }
};

}  // namespace tael::decision
