#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "decision/rules/value.h"

namespace tael::decision {

// All that is known of a value before any request: its type, and what a list or an object holds.
struct Structure {
  std::string name;  // As a member of an object.
  Type type = Type::Number;
  std::vector<std::string> choices;  // All that a string can be. Empty allows any.
  bool whole = false;                // As Function::Whole.

  // An object's members, or a list's one kind of item. The literal [] has none.
  std::vector<Structure> parts;
  int64_t most_items = 0;

  static Structure list_of(Structure item, int64_t most_items);
};

// What a value is that may come from either. Nothing if they differ in a type or a member.
std::optional<Structure> either(const Structure& a, const Structure& b);

// "number", "list of string", "list of {balance: number, open: bool}".
std::string describe(const Structure& structure);

}  // namespace tael::decision
