#pragma once

#include <span>
#include <string_view>
#include <vector>

#include "decision/rules/value.h"

namespace tael::decision {

// One overload of an operator or a function whose result is not present if an argument is not.
struct Function {
  // Whether CEL's result would be an int, whose division drops the remainder.
  enum class Whole : uint8_t { Never, Always, IfArgumentsAre };
  // What it does to exact fractions, if it keeps them so.
  enum class Exact : uint8_t {
    None,
    Same,
    Negate,
    Add,
    Subtract,
    Multiply,
    Divide,
    Remainder,
    Power,
    Least,
    Greatest,
    Abs,
    Sign,
    Floor,
    Ceil,
    Round,
    Trunc
  };

  std::string_view name;  // A method's begins with a dot, and its receiver is its first argument.
  std::vector<Type> parameters;  // One or two.
  Type result = Type::Number;
  // The arguments are present. With one parameter, the second is missing.
  Value (*apply)(Value, Value) = nullptr;
  Whole whole = Whole::Never;
  Exact exact = Exact::None;
};

std::span<const Function> all_functions();
// Null if there is no such overload.
const Function* find_function(std::string_view name, std::span<const Type> parameters);

// A part of all_functions().
void add_text_functions(std::vector<Function>& all);

}  // namespace tael::decision
