#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "decision/rules/scope.h"

// The conditions and formulas of a policy are written in the subset of CEL that
// docs/reference/rules.md describes. When a folder loads, each is parsed and checked against a
// Scope, which gives every name a type and a numbered slot. A request then fills those slots, and
// evaluating is a walk over a small tree of terms. A value may be missing or unavailable, and
// whatever depends on it is then so too, instead of passing for false or for 0.

namespace tael::decision {

// Where the first character of an expression stands. Lines and columns count from 1.
struct SourcePlace {
  std::string file;
  int32_t line = 1;
  int32_t column = 1;
};

// An expression is immutable, cheap to copy, and safe to share among threads.
class Expression {
 public:
  // Throws InvalidModel, as "FILE:LINE:COLUMN: what is wrong", for bad syntax, an unknown name, a
  // wrong type within it, or a result that is not of the type wanted.
  Expression(std::string_view source, const Scope& scope, const SourcePlace& place = {},
             std::optional<Type> wanted = {});

  const std::string& source() const;
  // A text that changes with what it computes, the entries of its lists and tables included, and
  // not with spaces, comments or kinds of quotes. State is stored under it, so its form is fixed.
  std::string definition() const;
  Type type() const;
  // Those that it may read, ascending.
  std::span<const int32_t> slots() const;

  // Each of slots() holds a value of its declared type, or one that is not present. The result is
  // not present if it depends on such a value, or is undefined, as 0.0 / 0.0 is. Never throws.
  //
  // A string or a list may be one that the expression made, which lasts only until this thread
  // evaluates another expression. A caller that needs it longer copies it into a ValueStore.
  //
  // A number is computed in float64, as a model's features are. The comparisons and the keys of
  // tables within it come out as they do on paper: see exact.h.
  Value evaluate(std::span<const Value> slots) const;
  // Likewise, but a number is the float64 nearest to its value on paper.
  Value evaluate_exactly(std::span<const Value> slots) const;

  // For Scope::define.
  std::shared_ptr<const Term> root() const;

 private:
  struct Compiled;
  std::shared_ptr<const Compiled> compiled_;
};

}  // namespace tael::decision
