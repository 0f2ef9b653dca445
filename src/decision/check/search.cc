#include "decision/check/search.h"

#include <algorithm>
#include <deque>
#include <numeric>

#include "decision/rules/exact.h"

namespace tael::decision {
namespace {

constexpr int64_t kMostSearchSteps = 200'000;
// A whole number with no more values than this is tried at each.
constexpr double kMostWholeValues = 150;

bool meets(const Value& value, Goal::Wanted wanted) {
  if (wanted == Goal::Wanted::Present) return value.is_present();
  if (wanted == Goal::Wanted::Missing) return value.is_missing();
  return value == Value::of_bool(wanted == Goal::Wanted::True);
}

// Whether it only sets variables against constants, so that it is the same for all the values
// between two constants.
bool is_simple(const Term& term) {
  const auto is_variable = [](const Term& each) {
    return each.kind == Term::Kind::Variable ||
           (each.kind == Term::Kind::OrValue && each.arguments[0].kind == Term::Kind::Variable &&
            each.arguments[1].is_fixed);
  };
  const auto is_operand = [&](const Term& each) { return each.is_fixed || is_variable(each); };
  const std::vector<Term>& arguments = term.arguments;
  if (is_operand(term)) return true;
  if (term.kind == Term::Kind::All || term.kind == Term::Kind::Any ||
      (term.function && term.function->name == "!"))
    return std::ranges::all_of(arguments, is_simple);
  if (term.kind == Term::Kind::Has) return is_simple(arguments[0]);
  if (term.kind == Term::Kind::LookUp) return std::ranges::all_of(arguments, is_operand);
  const std::string_view name = term.function != nullptr ? term.function->name : "";
  const bool orders = name.starts_with('<') || name.starts_with('>');
  const bool compares = term.kind == Term::Kind::Among || name == "==" || name == "!=" ||
                        (orders && arguments[0].type != Type::String);
  return compares && std::ranges::all_of(arguments, is_operand) &&
         std::ranges::count_if(arguments, is_variable) == 1;
}

// Adds the simple goals that follow from this one.
void add_simple_parts(const Goal& goal, std::vector<Goal>& parts) {
  const Term& term = *goal.term;
  if (is_simple(term)) return parts.push_back(goal);
  if ((term.kind == Term::Kind::All && goal.wanted == Goal::Wanted::True) ||
      (term.kind == Term::Kind::Any && goal.wanted == Goal::Wanted::False)) {
    for (const Term& argument : term.arguments) add_simple_parts({&argument, goal.wanted}, parts);
  }
}

// Makes a term read each derived feature from its slot, as if it were an input.
void forget_definitions(Term& term) {
  if (term.kind == Term::Kind::Variable) term.is_exact_as_float = true;
  for (Term& argument : term.arguments) forget_definitions(argument);
}

// Each of the numbers, one between each two, and one beyond each end.
std::set<double> on_and_between(const std::set<double>& numbers, bool is_whole) {
  std::set<double> points;
  for (auto number = numbers.begin(); number != numbers.end(); ++number) {
    const auto next = std::next(number);
    const double above = std::max(std::floor(*number) + 1, std::nextafter(*number, INFINITY));
    if (!is_whole || *number == std::trunc(*number)) points.insert(*number);
    points.insert(
        is_whole || next == numbers.end() || above < *next ? above : std::midpoint(*number, *next));
  }
  points.insert(
      std::min(std::ceil(*numbers.begin()) - 1, std::nextafter(*numbers.begin(), -INFINITY)));
  return points;
}

}  // namespace

Search::Search(const Decision& decision)
    : decision_(decision), variables_(decision.scope.variables().size()) {
  for (size_t slot = 0; slot < variables_.size(); ++slot) {
    variables_[slot].definition = decision.scope.variables()[slot].definition.get();
    variables_[slot].choices = decision.scope.variables()[slot].choices;
  }
  for (const InputField& field : decision.features.requests().fields) {
    if (field.is_array()) continue;
    Variable& variable = variables_[field.slot];
    variable.may_be_missing = field.optional;
    variable.is_whole = field.whole;
    variable.least = field.least.value_or(-INFINITY);
    variable.most = field.most.value_or(INFINITY);
  }
  for (const Window& window : decision.features.windows) {
    if (window.aggregate != Aggregate::Count && window.aggregate != Aggregate::Distinct) continue;
    variables_[window.slot].is_whole = window.half_life == 0;
    variables_[window.slot].least = 0;
  }
}

void Search::collect_slots(const Term& term, bool through_features,
                           std::set<int32_t>& slots) const {
  if (term.kind == Term::Kind::Variable && slots.insert(term.slot).second && through_features &&
      definition(term.slot) != nullptr)
    collect_slots(*definition(term.slot), true, slots);
  for (const Term& argument : term.arguments) collect_slots(argument, through_features, slots);
}

// Gives each variable within a term the constants beside it, and those of the tables that it keys.
void Search::collect_constants(const Term& term) {
  if (term.kind == Term::Kind::Variable && definition(term.slot) != nullptr &&
      collected_.insert(term.slot).second)
    collect_constants(*definition(term.slot));
  if (term.is_fixed) return;
  for (const Term& argument : term.arguments) {
    collect_constants(argument);
    std::set<int32_t> slots;
    collect_slots(argument, true, slots);
    for (const int32_t slot : slots) {
      Variable& variable = variables_[slot];
      if (term.table)
        term.table->add_keys(&argument - term.arguments.data(), variable.numbers, variable.texts);
      if (term.list && !term.list->empty()) {
        variable.texts.insert(term.list->first());
        variable.numbers.insert(entry_number(term.list->first()).value_or(0));
      }
      for (const Term& other : term.arguments) {
        if (!other.is_fixed) continue;
        const Value constant = evaluate_exactly(other, {});
        if (other.type == Type::String)
          variable.texts.emplace(constant.string());
        else if (other.type != Type::Number)
          variable.numbers.insert(static_cast<double>(constant.micros()));
        else if (constant.is_present() && std::isfinite(constant.number()))
          variable.numbers.insert(constant.number());
      }
    }
  }
}

void Search::choose_candidates(int32_t slot) {
  Variable& variable = variables_[slot];
  std::vector<Value>& candidates = variable.candidates;
  candidates.clear();
  const Type type = decision_.scope.variables()[slot].type;
  const bool has_few_numbers =
      variable.is_whole && variable.most - variable.least <= kMostWholeValues;
  variable.has_every_value = type == Type::Bool || has_few_numbers || !variable.choices.empty();
  if (type == Type::Bool) {
    candidates = {Value::of_bool(false), Value::of_bool(true)};
  } else if (type == Type::String) {
    std::string other = "other";
    while (!variable.texts.insert(other).second) other += '_';
    if (!variable.choices.empty())
      variable.texts = {variable.choices.begin(), variable.choices.end()};
    for (const std::string& text : variable.texts) candidates.push_back(Value::of_string(text));
  } else {
    // These give formulas, whose thresholds are not known, something small and something large.
    variable.numbers.insert({0, 1000, 1e9});
    if (type == Type::Timestamp) {
      for (int hours = 0; hours < 7 * 24; hours += 5)
        variable.numbers.insert(1.7e15 + hours * 3.6e9);
    }
    for (int i = 0; has_few_numbers && i <= variable.most - variable.least; ++i)
      variable.numbers.insert(std::ceil(variable.least) + i);
    for (const double end : {variable.least, variable.most}) {
      if (std::isfinite(end)) variable.numbers.insert(end);
    }
    for (const double number :
         on_and_between(variable.numbers, variable.is_whole || type != Type::Number)) {
      if (number < variable.least || number > variable.most) continue;
      if (type == Type::Number)
        candidates.push_back(Value::of_number(number));
      else if (std::abs(number) < 0x1p62)
        candidates.push_back((type == Type::Timestamp ? Value::of_timestamp : Value::of_duration)(
            static_cast<int64_t>(number)));
    }
    // An example reads better without a negative amount.
    std::ranges::stable_partition(candidates, [&](const Value& value) {
      return type != Type::Number || value.number() >= 0;
    });
  }
  if (variable.may_be_missing) candidates.emplace_back();
}

Search::Result Search::descend(const std::vector<Goal>& goals,
                               const std::vector<std::set<int32_t>>& slots, bool derives) {
  if (--steps_left_ < 0) return Result::Unknown;
  for (const Derived& feature : decision_.features.derived) {
    if (derives) values_[feature.slot] = feature.expression.evaluate(values_);
  }
  // A goal that is settled by the values chosen so far stays so, whatever the others will be.
  std::optional<int32_t> next;
  for (size_t i = 0; i < goals.size(); ++i) {
    const Value value = evaluate_exactly(*goals[i].term, values_);
    if (!value.is_unavailable() && !meets(value, goals[i].wanted)) return Result::Impossible;
    for (auto slot = slots[i].begin(); value.is_unavailable() && !next && slot != slots[i].end();
         ++slot) {
      if (values_[*slot].is_unavailable() && !(derives && definition(*slot) != nullptr))
        next = *slot;
    }
  }
  if (!next) return Result::Found;
  for (const Value& candidate : variables_[*next].candidates) {
    values_[*next] = candidate;
    if (const Result result = descend(goals, slots, derives); result != Result::Impossible)
      return result;
  }
  values_[*next] = Value::unavailable();
  return Result::Impossible;
}

Search::Result Search::explore(const std::vector<Goal>& goals, bool derives) {
  values_.assign(variables_.size(), Value::unavailable());
  if (decision_.outcome_slot) values_[*decision_.outcome_slot] = Value::of_string(outcome_);
  std::vector<std::set<int32_t>> slots(goals.size());
  for (size_t i = 0; i < goals.size(); ++i) collect_slots(*goals[i].term, derives, slots[i]);
  steps_left_ = kMostSearchSteps;
  return descend(goals, slots, derives);
}

Search::Result Search::run(const std::vector<Goal>& goals, std::string_view outcome) {
  outcome_ = outcome;
  collected_.clear();
  for (Variable& variable : variables_) {
    variable.numbers.clear();
    variable.texts.clear();
  }
  std::set<int32_t> slots;
  std::vector<Goal> simple;
  for (const Goal& goal : goals) {
    collect_constants(*goal.term);
    collect_slots(*goal.term, true, slots);
    add_simple_parts(goal, simple);
  }
  for (const int32_t slot : slots) choose_candidates(slot);

  // With fewer goals, and the derived features free, there can only be more that meets them.
  std::deque<Term> copies;
  for (Goal& goal : simple) {
    forget_definitions(copies.emplace_back(*goal.term));
    goal.term = &copies.back();
  }
  if (explore(simple, false) == Result::Impossible) return Result::Impossible;
  const Result result = explore(goals, true);
  const bool tried_all = std::ranges::all_of(slots, [&](int32_t slot) {
    return variables_[slot].has_every_value || definition(slot) != nullptr ||
           slot == decision_.outcome_slot;
  });
  return result == Result::Impossible && !tried_all ? Result::Unknown : result;
}

std::string Search::example() const {
  std::vector<std::string> parts;
  for (int32_t slot = 0; slot < std::ssize(values_); ++slot) {
    const Value& value = values_[slot];
    if (value.is_unavailable() || definition(slot) != nullptr || slot == decision_.outcome_slot)
      continue;
    std::string text;
    append_value(value, text);
    const Scope::Variable& variable = decision_.scope.variables()[slot];
    parts.push_back(!value.is_present()
                        ? variable.name + " is missing"
                        : variable.name + " = " +
                              (variable.type == Type::String ? in_quotes(text) : text));
  }
  return parts.empty() ? "any request" : join(parts);
}

bool Search::example_is_doubtful() const {
  return std::ranges::any_of(decision_.models, [&](const DecisionModel& model) {
    return std::ranges::count_if(model.variables, [&](const auto& each) {
             return !values_[each.slot].is_unavailable();
           }) > 1;
  });
}

}  // namespace tael::decision
