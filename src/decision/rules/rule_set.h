#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "decision/rules/expression.h"

namespace tael::decision {

// Conditions in order. What each leads to is the caller's, by its index.
class RuleSet {
 public:
  enum class Mode : uint8_t {
    FirstMatch,  // Stops at the first condition that is not false.
    CollectAll,
  };

  // Each condition is of type Bool.
  RuleSet(Mode mode, std::vector<Expression> conditions);

  Mode mode() const { return mode_; }
  const std::vector<Expression>& conditions() const { return conditions_; }

  // Sets `fired` to the indexes of the conditions that hold, allocating only if it lacks the room.
  // Returns the first that was reached and could not be evaluated: the set then has no answer, as
  // such a condition is never taken for false.
  [[nodiscard]] std::optional<int32_t> evaluate(std::span<const Value> slots,
                                                std::vector<int32_t>& fired) const;

 private:
  Mode mode_;
  std::vector<Expression> conditions_;
};

}  // namespace tael::decision
