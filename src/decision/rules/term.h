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

  // For the checker.
  size_t offset = 0;
  int32_t height = 0;
  bool whole = false;  // As Function::Whole.

  Value evaluate(std::span<const Value> slots) const;
};

}  // namespace tael::decision
