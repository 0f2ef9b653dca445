#pragma once

#include <string_view>
#include <vector>

#include "decision/rules/lexer.h"
#include "decision/rules/scope.h"
#include "decision/rules/term.h"

namespace tael::decision {

// How deep an expression may nest. It bounds the stack of the parser and of evaluation.
constexpr int32_t kMostExpressionDepth = 200;

// Makes terms, and refuses those whose names or types are wrong. An offset is where in the source
// the term stands.
class Checker {
 public:
  Checker(const ExpressionSource& source, const Scope& scope) : source_(source), scope_(scope) {}

  static Term literal(const Token& token);
  Term variable(size_t offset, std::string_view name) const;

  // An operator, a function or, where the name begins with a dot, a method.
  Term call(size_t offset, std::string_view name, std::vector<Term> arguments) const;
  // Of the kinds All, Any, Choice and Among.
  Term combine(size_t offset, Term::Kind kind, std::vector<Term> arguments) const;

  Term in_list(size_t offset, Term value, std::string_view name) const;
  Term look_up(size_t offset, std::string_view name, std::vector<Term> keys) const;

  void expect(const Term& term, Type type, std::string_view what) const;

 private:
  Term compound(size_t offset, Term::Kind kind, Type type, std::vector<Term> arguments) const;
  Term call_overload(size_t offset, std::string_view name, std::vector<Term> arguments) const;
  void expect_choice(const Term& variable, const Term& text) const;
  [[noreturn]] void refuse_call(size_t offset, std::string_view name,
                                const std::vector<Term>& arguments) const;
  [[noreturn]] void refuse_name(size_t offset, std::string_view name) const;

  const ExpressionSource& source_;
  const Scope& scope_;
};

// Moves the terms, where a braced list would copy them.
template <class... Terms>
std::vector<Term> term_list(Terms... terms) {
  std::vector<Term> list;
  (list.push_back(std::move(terms)), ...);
  return list;
}

}  // namespace tael::decision
