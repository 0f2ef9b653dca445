#include "decision/check/check.h"

#include <map>
#include <ranges>

#include "base/float_mode.h"
#include "decision/check/search.h"

namespace tael::decision {
namespace {

using Wanted = Goal::Wanted;

bool is_loop(const Term& term) {
  using enum Term::Kind;
  return term.kind == Exists || term.kind == Every || term.kind == Filter || term.kind == Map;
}

struct PlacedLookup {
  const Term* term = nullptr;
  std::vector<const Term*> loops;  // The outermost first.

  // Holds if it has its keys and no row for them, for some item of each of its loops.
  Term finds_no_row() const {
    const auto has = [](const Term& value) { return Term{Term::Kind::Has, Type::Bool, {value}}; };
    const Type truth[] = {Type::Bool};
    Term condition{Term::Kind::All};
    condition.arguments.push_back({.kind = Term::Kind::Call,
                                   .arguments = {has(*term)},
                                   .function = find_function("!", truth)});
    for (const Term& key : term->arguments) condition.arguments.push_back(has(key));
    for (const Term* loop : std::views::reverse(loops)) {
      condition = {.kind = Term::Kind::Exists,
                   .arguments = {loop->arguments[0], std::move(condition)},
                   .slot = loop->slot};
    }
    condition.uses_scratch = true;
    return condition;
  }
};

class PolicyChecker {
 public:
  explicit PolicyChecker(const Decision& decision) : decision_(decision), search_(decision) {}

  PolicyCheck run() && {
    // What must be so for a request to get as far as the next rule.
    std::vector<Goal> passed;
    for (const RuleGroup& group : decision_.groups) {
      const std::vector<Goal> at_group = passed;
      for (size_t i = 0; i < group.rules.size(); ++i) {
        const Rule& rule = decision_.rules[group.rules[i]];
        const Term* condition = group.conditions.conditions()[i].root().get();
        const bool is_collected = group.conditions.mode() == RuleSet::Mode::CollectAll;
        check_rule(rule, *condition, is_collected ? at_group : passed);
        if (!rule.outcome.empty()) check_outputs(rule.outcome, with({condition}, passed));
        passed.push_back({condition, rule.outcome.empty() ? Wanted::Present : Wanted::False});
      }
    }
    check_outputs(decision_.otherwise.outcome, passed);
    for (const auto& [question, answer] : gaps_) {
      if (!answer.empty()) result_.undecided.push_back(answer);
    }
    return std::move(result_);
  }

 private:
  // The new goal comes first, since it is the likeliest to end a branch of the search.
  static std::vector<Goal> with(const Goal& goal, std::vector<Goal> goals) {
    goals.insert(goals.begin(), goal);
    return goals;
  }

  void check_rule(const Rule& rule, const Term& condition, const std::vector<Goal>& reached) {
    const std::string what = fmt::format("the rule '{}'", rule.name);
    const Search::Result result = search_.run(with({&condition}, reached), "");
    if (result == Search::Result::Unknown)
      result_.undecided.push_back(fmt::format("whether {} can fire", what));
    if (result == Search::Result::Impossible) {
      const bool never_holds = search_.run({{&condition}}, "") == Search::Result::Impossible;
      result_.faults.push_back(fmt::format(
          "{} can never fire: {}", what,
          never_holds ? "no request meets its condition"
                      : "the rules above it take every request that meets its condition"));
    }
    check_tables(what, condition, reached, "");
  }

  void check_outputs(const std::string& outcome, const std::vector<Goal>& decided) {
    for (const DecisionOutput& output : decision_.outputs) {
      if (!output.when && !decision_.owes(output, outcome)) continue;
      check_tables(fmt::format("the output '{}'", output.name), *output.value.root(),
                   output.when ? with({output.when->root().get()}, decided) : decided, outcome);
    }
  }

  // `loops` are those that the term is within.
  void collect_lookups(const Term& term, std::vector<const Term*> loops, std::set<int32_t>& seen,
                       std::vector<PlacedLookup>& lookups) const {
    if (term.kind == Term::Kind::LookUp) lookups.push_back({&term, loops});
    if (term.kind == Term::Kind::Variable && search_.definition(term.slot) &&
        seen.insert(term.slot).second)
      collect_lookups(*search_.definition(term.slot), {}, seen, lookups);
    for (const Term& argument : term.arguments) {
      if (is_loop(term) && &argument == &term.arguments[1]) loops.push_back(&term);
      collect_lookups(argument, loops, seen, lookups);
    }
  }

  // A gap is a look-up that has its keys and no row for them, and so leaves the whole with no
  // value.
  void check_tables(const std::string& what, const Term& whole, const std::vector<Goal>& reached,
                    std::string_view outcome) {
    std::set<int32_t> seen;
    std::vector<PlacedLookup> lookups;
    collect_lookups(whole, {}, seen, lookups);
    for (const PlacedLookup& lookup : lookups) {
      const std::string table = decision_.scope.name_of(*lookup.term->table);
      const std::pair question(what, table);
      if (const auto known = gaps_.find(question); known != gaps_.end() && known->second.empty())
        continue;
      const Term gap = lookup.finds_no_row();
      const Search::Result result =
          search_.run(with({&gap}, with({&whole, Wanted::Missing}, reached)), outcome);
      if (result == Search::Result::Impossible) continue;
      if (result == Search::Result::Found && !search_.example_is_doubtful()) {
        result_.faults.push_back(
            fmt::format("{} has no row that {} needs for: {}", table, what, search_.example()));
        gaps_[question].clear();
      } else {
        gaps_[question] = fmt::format(
            "whether {} has every row that {} needs{}", table, what,
            result == Search::Result::Found ? ". It has none for: " + search_.example() : "");
      }
    }
  }

  const Decision& decision_;
  Search search_;
  // By what reads a table, and the table: what is undecided, or nothing once a gap has been shown.
  std::map<std::pair<std::string, std::string>, std::string> gaps_;
  PolicyCheck result_;
};

}  // namespace

PolicyCheck check_policy(const Decision& decision) {
  const StandardFloatMode float_mode;
  return PolicyChecker(decision).run();
}

}  // namespace tael::decision
