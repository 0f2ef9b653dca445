#include "decision/rules/rule_set.h"

#include "base/error.h"
#include "base/strings.h"

namespace tael::decision {

RuleSet::RuleSet(Mode mode, std::vector<Expression> conditions)
    : mode_(mode), conditions_(std::move(conditions)) {
  for (const Expression& condition : conditions_) {
    check_model(condition.type() == Type::Bool, "the condition {} is a {}, not a bool",
                in_quotes(condition.source()), type_name(condition.type()));
  }
}

std::optional<int32_t> RuleSet::evaluate(std::span<const Value> slots,
                                         std::vector<int32_t>& fired) const {
  fired.clear();
  for (int32_t rule = 0; rule < std::ssize(conditions_); ++rule) {
    const Value holds = conditions_[rule].evaluate(slots);
    if (!holds.is_present()) return rule;
    if (!holds.boolean()) continue;
    fired.push_back(rule);
    if (mode_ == Mode::FirstMatch) break;
  }
  return {};
}

}  // namespace tael::decision
