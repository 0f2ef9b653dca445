#include "decision/check/search.h"

#include <algorithm>

#include "decision/check/probabilities.h"
#include "decision/check/simplify.h"
#include "decision/rules/exact.h"

namespace tael::decision {
namespace {

constexpr int64_t kMostSearchSteps = 200'000;

bool meets(const Value& value, Goal::Wanted wanted) {
  if (wanted == Goal::Wanted::Present) return value.is_present();
  if (wanted == Goal::Wanted::Missing) return value.is_missing();
  return value == Value::of_bool(wanted == Goal::Wanted::True);
}

// An empty list may get its entries while a server runs, so the search gives it one of each kind.
constexpr int kSupposedNumber = 7;
std::string supposed_text(const NamedList& list) { return "an entry of lists." + list.name(); }

// Gives a domain what is set against one argument of a term: the constants beside it, and the keys
// of its table or its list.
void add_constants(const Term& term, size_t argument, Domain& domain) {
  if (term.table) term.table->add_keys(argument, domain.numbers, domain.texts);
  if (term.list) {
    const std::string entry = term.list->empty() ? supposed_text(*term.list) : term.list->first();
    domain.texts.insert(entry);
    domain.numbers.insert(entry_number(entry).value_or(kSupposedNumber));
  }
  if (term.pattern) domain.texts.insert(likely_match(term));
  for (const Term& other : term.arguments) {
    if (!other.is_fixed) continue;
    const Value constant = evaluate_exactly(other, {});
    if (other.type == Type::String)
      domain.texts.emplace(constant.string());
    else if (other.type != Type::Number)
      domain.numbers.insert(static_cast<double>(constant.micros()));
    else if (constant.is_present() && std::isfinite(constant.number()))
      domain.numbers.insert(constant.number());
  }
}

void collect_member_slots(const InputField& object, std::set<int32_t>& slots) {
  slots.insert(object.slot);
  for (const InputField& part : object.parts) {
    slots.insert(part.slot);
    if (part.type == Type::Object) collect_member_slots(part, slots);
  }
}

Domain domain_of_result(const Term& term) {
  Domain domain{.type = term.type, .is_whole = term.whole};
  if (term.kind == Term::Kind::Call && term.function->name.ends_with("size")) {
    domain.least = 0;
    if (term.arguments[0].type == Type::List)
      domain.most = static_cast<double>(term.arguments[0].structure->most_items);
  }
  return domain;
}

}  // namespace

Search::Search(const Decision& decision) : decision_(decision) {
  for (const Scope::Variable& variable : decision.scope.variables())
    variables_.push_back(
        {variable.definition.get(), {.type = variable.type, .choices = variable.choices}});
  for (const InputField& field : decision.features.requests().fields) {
    if (!field.is_array()) variables_[field.slot].domain = Domain::of(field);
  }
  for (const InputField& object : decision.features.requests().objects)
    declare_object(object, false);
  for (const Window& window : decision.features.windows) {
    if (window.aggregate != Aggregate::Count && window.aggregate != Aggregate::Distinct) continue;
    variables_[window.slot].domain.is_whole = window.half_life == 0;
    variables_[window.slot].domain.least = 0;
  }
  for (const DecisionModel& model : decision.models) {
    ties_.push_back(find_tied_results(model));
    for (const int32_t slot : slots_of_probabilities(model)) {
      variables_[slot].domain.least = 0;
      variables_[slot].domain.most = 1;
    }
  }
}

void Search::declare_object(const InputField& object, bool may_be_missing) {
  Domain& domain = variables_[object.slot].domain = Domain::of(object);
  may_be_missing |= object.optional;
  domain.may_be_missing = may_be_missing || std::ranges::all_of(object.parts, [](const auto& part) {
                            return part.optional || part.type == Type::Object;
                          });
  for (const InputField& part : object.parts) {
    if (part.type == Type::Object) declare_object(part, may_be_missing);
  }
}

void Search::collect_slots(const Term& term, bool through_features,
                           std::set<int32_t>& slots) const {
  if (term.kind == Term::Kind::Variable && slots.insert(term.slot).second && through_features &&
      definition(term.slot) != nullptr)
    collect_slots(*definition(term.slot), true, slots);
  for (const Term& argument : term.arguments) collect_slots(argument, through_features, slots);
}

// Those of the variables and the members that a term reads.
void Search::collect_domains(const Term& term, std::set<Domain*>& domains) {
  if (term.kind == Term::Kind::Member || term.kind == Term::Kind::Item)
    domains.insert(&members_[term.structure->name]);
  if (term.kind == Term::Kind::Variable && domains.insert(&variables_[term.slot].domain).second &&
      definition(term.slot) != nullptr)
    collect_domains(*definition(term.slot), domains);
  for (const Term& argument : term.arguments) collect_domains(argument, domains);
}

void Search::collect_constants(const Term& term) {
  if (term.kind == Term::Kind::Variable && definition(term.slot) != nullptr &&
      collected_.insert(term.slot).second)
    collect_constants(*definition(term.slot));
  if (term.is_fixed) return;
  reads_list_ |= term.list != nullptr;
  if (term.list && term.list->empty() && filled_lists_.insert(term.list.get()).second) {
    supposed_entries_.add_revision(
        {{.list = term.list->name(),
          .add = {supposed_text(*term.list), std::to_string(kSupposedNumber)}}});
  }
  if (term.kind == Term::Kind::Member) members_.try_emplace(term.structure->name);
  for (size_t i = 0; i < term.arguments.size(); ++i) {
    collect_constants(term.arguments[i]);
    std::set<Domain*> domains;
    collect_domains(term.arguments[i], domains);
    for (Domain* domain : domains) add_constants(term, i, *domain);
  }
}

void Search::share_constants(const std::vector<TiedResult>& tied, const std::set<int32_t>& slots) {
  if (std::ranges::count_if(tied, [&](const auto& each) { return slots.contains(each.slot); }) < 2)
    return;
  std::set<double> shared = {0};
  for (const TiedResult& result : tied) {
    for (const double number : variables_[result.slot].domain.numbers)
      shared.insert(result.to_shared(number));
  }
  for (const double number : on_and_between(shared, false)) {
    for (const TiedResult& result : tied)
      variables_[result.slot].domain.numbers.insert(result.from_shared(number));
  }
}

void Search::prepare(const std::vector<Goal>& goals) {
  collected_.clear();
  members_.clear();
  reads_list_ = false;
  candidate_store_.clear();
  for (Variable& variable : variables_) {
    variable.domain.numbers.clear();
    variable.domain.texts.clear();
  }
  std::set<int32_t> slots;
  for (const Goal& goal : goals) {
    collect_constants(*goal.term);
    collect_slots(*goal.term, true, slots);
  }
  for (const std::vector<TiedResult>& tied : ties_) share_constants(tied, slots);
  for (const int32_t slot : slots)
    variables_[slot].candidates =
        choose_candidates(variables_[slot].domain, members_, candidate_store_);
}

bool Search::is_possible(const InputField& object, bool& has_member) const {
  bool has_own_member = false;
  bool lacks_needed = false;
  for (const InputField& part : object.parts) {
    if (part.type == Type::Object && !is_possible(part, has_own_member)) return false;
    has_own_member |= values_[part.slot].is_present();
    lacks_needed |= values_[part.slot].is_missing() && !part.optional;
  }
  const Value& whole = values_[object.slot];
  has_member |= has_own_member;
  return !(has_own_member || whole.is_present()) || !(lacks_needed || whole.is_missing());
}

std::set<int32_t> Search::find_disagreement() const {
  for (const std::vector<TiedResult>& tied : ties_) {
    for (size_t i = 0; i < tied.size(); ++i) {
      for (size_t j = 0; j < i; ++j) {
        const Value& one = values_[tied[i].slot];
        const Value& other = values_[tied[j].slot];
        if (!one.is_unavailable() && !other.is_unavailable() &&
            !go_together(tied[i], one, tied[j], other))
          return {tied[i].slot, tied[j].slot};
      }
    }
  }
  return {};
}

Search::Result Search::descend(const std::vector<Goal>& goals,
                               const std::vector<std::set<int32_t>>& slots, bool derives,
                               std::set<int32_t>& culprits) {
  culprits = find_disagreement();
  if (!culprits.empty()) return Result::Impossible;
  if (--steps_left_ < 0) return Result::Unknown;
  for (const InputField& object : decision_.features.requests().objects) {
    if (bool has_member = false; is_possible(object, has_member)) continue;
    collect_member_slots(object, culprits);
    return Result::Impossible;
  }
  derived_store_.clear();
  for (const Derived& feature : decision_.features.derived) {
    if (derives) values_[feature.slot] = derived_store_.keep(feature.expression.evaluate(values_));
  }
  // A goal that is settled by the values chosen so far stays so, whatever the others will be.
  std::optional<int32_t> next;
  for (size_t i = 0; i < goals.size(); ++i) {
    if (goals[i].term->uses_scratch) forget_earlier_evaluations();
    const Value value = evaluate_exactly(*goals[i].term, values_);
    if (!value.is_unavailable() && !meets(value, goals[i].wanted)) {
      culprits = slots[i];
      return Result::Impossible;
    }
    for (auto slot = slots[i].begin(); value.is_unavailable() && !next && slot != slots[i].end();
         ++slot) {
      if (values_[*slot].is_unavailable() && !(derives && definition(*slot) != nullptr))
        next = *slot;
    }
  }
  if (!next) return Result::Found;
  for (const Value& candidate : variables_[*next].candidates) {
    values_[*next] = candidate;
    if (candidate.is_present() && candidate.type() == Type::List)
      steps_left_ -= std::ssize(candidate.parts());
    std::set<int32_t> blamed;
    if (const Result result = descend(goals, slots, derives, blamed); result != Result::Impossible)
      return result;
    if (!blamed.contains(*next)) {
      culprits = std::move(blamed);
      break;
    }
    culprits.merge(blamed);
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
  const ListsAsOf lists(supposed_entries_, {supposed_entries_.revision()});
  return descend(goals, slots, derives, culprits_);
}

bool Search::is_impossible_with_stand_ins(const std::vector<Goal>& goals) {
  const size_t own_variables = variables_.size();
  Simplifier simplifier(static_cast<int32_t>(own_variables));
  const std::vector<Goal> simple = simplifier.with_stand_ins(goals);
  for (const Term* term : simplifier.replaced())
    variables_.push_back({nullptr, domain_of_result(*term)});
  prepare(simple);
  const Result result = explore(simple, false);
  variables_.resize(own_variables);
  return result == Result::Impossible;
}

Search::Result Search::run(const std::vector<Goal>& goals, std::string_view outcome) {
  outcome_ = outcome;
  prepare(goals);
  Simplifier simplifier(0);
  if (explore(simplifier.simple_parts(goals), false) == Result::Impossible)
    return Result::Impossible;
  const Result result = explore(goals, true);
  if (result == Result::Found) return result;
  const bool tried_all = result == Result::Impossible && !reads_list_ &&
                         std::ranges::all_of(culprits_, [&](int32_t slot) {
                           return variables_[slot].domain.is_small() ||
                                  definition(slot) != nullptr || slot == decision_.outcome_slot;
                         });
  return tried_all || is_impossible_with_stand_ins(goals) ? Result::Impossible : Result::Unknown;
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
    parts.push_back(!value.is_present() ? variable.name + " is missing"
                    : variable.type == Type::Object
                        ? variable.name + " is given"
                        : variable.name + " = " +
                              (variable.type == Type::String ? in_quotes(text) : text));
  }
  return parts.empty() ? "any request" : join(parts);
}

bool Search::example_is_doubtful() const {
  const auto is_set = [&](const auto& result) { return !values_[result.slot].is_unavailable(); };
  for (size_t model = 0; model < ties_.size(); ++model) {
    const int64_t set = std::ranges::count_if(decision_.models[model].variables, is_set);
    if (set > 1 && set > std::ranges::count_if(ties_[model], is_set)) return true;
  }
  return false;
}

}  // namespace tael::decision
