#include <algorithm>

#include "base/strings.h"
#include "decision/folder/reading.h"

namespace tael::decision {
namespace {

// Conditions in the order of the file, before they are made into sets.
struct PendingGroup {
  RuleSet::Mode mode;
  std::vector<Expression> conditions;
  std::vector<int32_t> rules;
};

// Empty if the folder allows any.
class RuleReader {
 public:
  explicit RuleReader(Reading& reading)
      : reading_(reading), decision_(reading.decision), reasons_(reading) {}

  void read() {
    decision_.outcomes = declared_outcomes(reading_);
    if (const Setting* rules = reading_.root.find("rules")) {
      for (const Setting& item : rules->items()) read_item(item);
    }
    for (const PendingGroup& group : groups_) finish(group);

    const Setting& otherwise = reading_.root.require("otherwise");
    if (otherwise.is_map()) otherwise.expect_keys({"then", "reason", "reasons_from"});
    decision_.otherwise.name = "otherwise";
    read_result(otherwise, otherwise.is_map() ? &otherwise.require("then") : &otherwise,
                decision_.otherwise);
    read_outputs();
  }

 private:
  void read_item(const Setting& item) {
    const Setting* collected = item.find("collect");
    const auto mode = collected ? RuleSet::Mode::CollectAll : RuleSet::Mode::FirstMatch;
    if (collected != nullptr || groups_.empty() || groups_.back().mode != mode)
      groups_.push_back({mode});
    if (collected == nullptr) return read_rule(item, true);
    item.expect_keys({"collect"});
    for (const Setting& rule : collected->items()) read_rule(rule, false);
  }

  void read_rule(const Setting& setting, bool needs_outcome) {
    setting.expect_keys({"name", "when", "then", "reason", "reasons_from"});
    const Setting& when = setting.require("when");
    groups_.back().conditions.push_back(when.expression(decision_.scope, Type::Bool));
    groups_.back().rules.push_back(static_cast<int32_t>(decision_.rules.size()));

    // A rule with no name goes by its condition, which stays the same when rules are reordered.
    const Setting* name = setting.find("name");
    Rule rule{.name = (name != nullptr ? *name : when).text(), .condition = when.text()};
    if (std::ranges::count(decision_.rules, rule.name, &Rule::name) > 0)
      setting.reject("another rule is '{}' too: give each its own 'name'", rule.name);
    read_result(setting, needs_outcome ? &setting.require("then") : setting.find("then"), rule);
    decision_.rules.push_back(std::move(rule));
  }

  void read_result(const Setting& setting, const Setting* outcome, Rule& rule) {
    if (outcome != nullptr) rule.outcome = read_outcome(*outcome, reading_);
    if (const Setting* reason = setting.find("reason")) rule.reason = reasons_.code_named(*reason);
    if (const Setting* models = setting.find("reasons_from")) {
      for (const Setting& model : models->one_or_more())
        rule.reasons_from.push_back(reasons_.explain_model(model));
    }
    const bool has_reasons = rule.reason || !rule.reasons_from.empty();
    if (is_decline(rule.outcome) && !has_reasons)
      setting.reject("a decline needs a reason: add 'reason: CODE' or 'reasons_from: MODEL'");
    if (rule.outcome.empty() && has_reasons) setting.reject("a reason needs a 'then' to explain");
  }

  void finish(const PendingGroup& group) {
    decision_.groups.push_back({RuleSet(group.mode, group.conditions), group.rules});
    PendingGroup alone{group.mode};
    for (size_t i = 0; i < group.rules.size(); ++i) {
      if (reading_.stage_of(group.conditions[i]) == Stage::Models) continue;
      alone.conditions.push_back(group.conditions[i]);
      alone.rules.push_back(group.rules[i]);
    }
    decision_.groups_without_models.push_back({RuleSet(alone.mode, alone.conditions), alone.rules});
  }

  // A price may well be looked up. So a look-up counts only if the folder has said what its absence
  // means, with `otherwise` or in a rule.
  bool only_repeats(const Setting& value) const {
    const std::optional<int32_t> slot = decision_.scope.find_variable(value.text());
    if (!slot || decision_.scope.variables()[*slot].definition) return false;
    const std::vector<Lookup>& lookups = decision_.features.lookups;
    const auto lookup = std::ranges::find(lookups, *slot, &Lookup::slot);
    if (lookup == lookups.end()) return reading_.stages[*slot] != Stage::Models;
    const auto reads_it = [&](const Expression& condition) {
      return std::ranges::binary_search(condition.slots(), *slot);
    };
    return lookup->otherwise || std::ranges::any_of(groups_, [&](const PendingGroup& group) {
             return std::ranges::any_of(group.conditions, reads_it);
           });
  }

  void read_outputs() {
    for (const Setting& output : reading_.root.entries_of("outputs")) {
      declare_outcome(output, reading_);
      if (output.is_map()) output.expect_keys({"value", "when"});
      const Setting& value = output.is_map() ? output.require("value") : output;
      decision_.outputs.push_back({output.key(), value.expression(decision_.scope)});
      decision_.outputs.back().only_repeats = only_repeats(value);
      if (const Setting* when = output.find("when"))
        decision_.outputs.back().when = when->expression(decision_.scope, Type::Bool);
    }
  }

  Reading& reading_;
  Decision& decision_;
  ReasonBook reasons_;
  std::vector<PendingGroup> groups_;
};

}  // namespace

std::vector<std::string> declared_outcomes(const Reading& reading) {
  std::vector<std::string> outcomes;
  if (const Setting* declared = reading.root.find("outcomes")) {
    for (const Setting& outcome : declared->one_or_more()) outcomes.push_back(outcome.text());
  }
  return outcomes;
}

const std::string& read_outcome(const Setting& setting, const Reading& reading) {
  const std::vector<std::string> outcomes = declared_outcomes(reading);
  if (!outcomes.empty() && std::ranges::count(outcomes, setting.text()) == 0)
    setting.reject("'{}' is not one of the 'outcomes': {}", setting.text(), join(outcomes));
  return setting.text();
}

void declare_outcome(const Setting& at, Reading& reading) {
  if (reading.decision.outcome_slot) return;
  reading.decision.outcome_slot =
      reading.add_variable(at, "outcome", Type::String, Stage::Models, declared_outcomes(reading));
}

void read_rules(Reading& reading) { RuleReader(reading).read(); }

}  // namespace tael::decision
