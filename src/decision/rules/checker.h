#pragma once

#include <string_view>
#include <vector>

#include "decision/rules/lexer.h"
#include "decision/rules/scope.h"
#include "decision/rules/term.h"

namespace tael::decision {

// How deep an expression may nest. It bounds the stack of the parser and of evaluation.
constexpr int32_t kMostExpressionDepth = 200;
// The most terms that an expression may visit when every list is as long as it is allowed to be.
constexpr int64_t kMostExpressionSteps = 50'000'000;

// Makes terms, and refuses those whose names or types are wrong. An offset is where in the source
// the term stands.
class Checker {
 public:
  Checker(const ExpressionSource& source, const Scope& scope) : source_(source), scope_(scope) {}

  static Term literal(const Token& token);
  // A variable or the item of a loop, perhaps with members after it.
  Term variable(size_t offset, std::string_view name) const;
  bool knows_variable(std::string_view name) const { return find_root(name).has_value(); }

  // An operator, a function or, where the name begins with a dot, a method.
  Term call(size_t offset, std::string_view name, std::vector<Term> arguments) const;
  // Of the kinds All, Any, Choice and Among.
  Term combine(size_t offset, Term::Kind kind, std::vector<Term> arguments) const;

  Term in_list(size_t offset, Term value, std::string_view name) const;
  Term look_up(size_t offset, std::string_view name, std::vector<Term> keys) const;

  Term member(size_t offset, Term object, std::string_view name) const;
  Term list(size_t offset, std::vector<Term> entries) const;
  Term in_items(size_t offset, Term value, Term list) const;
  // The bodies of a macro, such as exists, are made between these two, and may read its item.
  void begin_loop(const Token& name, const Term& list);
  Term end_loop(size_t offset, std::string_view macro, Term list, std::vector<Term> bodies);

  void expect(const Term& term, Type type, std::string_view what) const;

 private:
  struct Loop {
    std::string name;
    Term item;
  };

  // The longest start of a dotted name that is an item or a variable. An item hides a variable.
  std::optional<std::string_view> find_root(std::string_view name) const;
  Term root(size_t offset, std::string_view name) const;
  Term matches(size_t offset, std::vector<Term> arguments) const;
  Term local_time(size_t offset, std::vector<Term> arguments) const;
  Term folded(Term call) const;

  Term loop(size_t offset, Term::Kind kind, Term list, Term body) const;
  Term fold(size_t offset, std::string_view method, std::vector<Term> arguments) const;
  void finish_list_call(Term& term) const;
  Structure item_of(const Term& list, std::string_view what) const;
  Structure common_structure(const Structure& first, const Term& second,
                             std::string_view what) const;
  void add_steps(int64_t steps, Term& term) const;

  Term compound(size_t offset, Term::Kind kind, Type type, std::vector<Term> arguments) const;
  Term call_overload(size_t offset, std::string_view name, std::vector<Term> arguments) const;
  void expect_choice(const Term& variable, const Term& text) const;
  [[noreturn]] void refuse_call(size_t offset, std::string_view name,
                                const std::vector<Term>& arguments) const;
  [[noreturn]] void refuse_name(size_t offset, std::string_view name) const;

  const ExpressionSource& source_;
  const Scope& scope_;
  std::vector<Loop> loops_;  // Those that are open, the outermost first.
};

Structure structure_of(const Term& term);

// Moves the terms, where a braced list would copy them.
template <class... Terms>
std::vector<Term> term_list(Terms... terms) {
  std::vector<Term> list;
  (list.push_back(std::move(terms)), ...);
  return list;
}

}  // namespace tael::decision
