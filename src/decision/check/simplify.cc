#include "decision/check/simplify.h"

#include <algorithm>

#include "decision/rules/exact.h"

namespace tael::decision {
namespace {

// A formula can be exactly 1.0 / 3, and no candidate, which is a float64, can.
bool is_plain_constant(const Term& term) {
  if (!term.is_fixed || term.is_exact_as_float) return term.is_fixed;
  const Term nearest{.type = Type::Number, .constant = evaluate_exactly(term, {})};
  return compare_exactly(term, nearest, {}) == Value::of_number(0);
}

bool is_free_operand(const Term& term) {
  return term.kind == Term::Kind::Variable ||
         (term.kind == Term::Kind::OrValue && term.arguments[0].kind == Term::Kind::Variable &&
          is_plain_constant(term.arguments[1]));
}

bool is_operand(const Term& term) { return is_plain_constant(term) || is_free_operand(term); }

bool is_logical(const Term& term) {
  return term.kind == Term::Kind::All || term.kind == Term::Kind::Any ||
         term.kind == Term::Kind::Has || (term.function != nullptr && term.function->name == "!");
}

// Whether it is simple if each of its arguments that is no constant is a variable.
bool sets_against_constants(const Term& term) {
  if (term.kind == Term::Kind::LookUp) return true;
  const std::string_view name = term.function != nullptr ? term.function->name : "";
  const bool orders = name.starts_with('<') || name.starts_with('>');
  const bool compares = term.kind == Term::Kind::Among || name == "==" || name == "!=" ||
                        (orders && term.arguments[0].type != Type::String);
  return compares &&
         std::ranges::count_if(term.arguments, is_plain_constant) + 1 == std::ssize(term.arguments);
}

bool is_simple(const Term& term) {
  if (is_operand(term)) return true;
  if (is_logical(term)) return std::ranges::all_of(term.arguments, is_simple);
  return sets_against_constants(term) && std::ranges::all_of(term.arguments, is_operand);
}

// A copy that reads each derived feature from its slot, as if it were an input.
Term without_definitions(Term term) {
  if (term.kind == Term::Kind::Variable) term.is_exact_as_float = true;
  for (Term& argument : term.arguments) argument = without_definitions(std::move(argument));
  return term;
}

}  // namespace

void Simplifier::add_simple_parts(const Goal& goal, std::vector<Goal>& parts) {
  const Term& term = *goal.term;
  if (is_simple(term))
    return parts.push_back({&terms_.emplace_back(without_definitions(term)), goal.wanted});
  if ((term.kind == Term::Kind::All && goal.wanted == Goal::Wanted::True) ||
      (term.kind == Term::Kind::Any && goal.wanted == Goal::Wanted::False)) {
    for (const Term& argument : term.arguments) add_simple_parts({&argument, goal.wanted}, parts);
  }
}

std::vector<Goal> Simplifier::simple_parts(const std::vector<Goal>& goals) {
  std::vector<Goal> parts;
  for (const Goal& goal : goals) add_simple_parts(goal, parts);
  return parts;
}

Term Simplifier::stand_in(const Term& term) {
  if (is_operand(term)) return without_definitions(term);
  const auto is_same = [&](const Term* other) { return are_same_terms(term, *other); };
  const auto index = std::ranges::find_if(replaced_, is_same) - replaced_.begin();
  if (index == std::ssize(replaced_)) replaced_.push_back(&term);
  return {.kind = Term::Kind::Variable,
          .type = term.type,
          .slot = first_free_slot_ + static_cast<int32_t>(index)};
}

Term Simplifier::simplified(const Term& term) {
  if (term.is_fixed || !(is_logical(term) || sets_against_constants(term))) return stand_in(term);
  Term copy = term;
  for (size_t i = 0; i < copy.arguments.size(); ++i) {
    const Term& argument = term.arguments[i];
    copy.arguments[i] = is_logical(term) ? simplified(argument) : stand_in(argument);
  }
  return copy;
}

std::vector<Goal> Simplifier::with_stand_ins(const std::vector<Goal>& goals) {
  std::vector<Goal> simple;
  for (const Goal& goal : goals)
    simple.push_back({&terms_.emplace_back(simplified(*goal.term)), goal.wanted});
  return simple;
}

}  // namespace tael::decision
