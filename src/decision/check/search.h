#pragma once

#include <set>
#include <string>
#include <vector>

#include "decision/folder/decision.h"
#include "decision/rules/term.h"

namespace tael::decision {

// What a term must come to.
struct Goal {
  enum class Wanted : uint8_t { True, False, Present, Missing };

  const Term* term = nullptr;
  Wanted wanted = Wanted::True;
};

// Looks for values of a decision's variables that meet some goals.
class Search {
 public:
  enum class Result : uint8_t { Found, Impossible, Unknown };

  // The decision must outlive it.
  explicit Search(const Decision& decision);

  // `outcome` is the value of the variable of that name.
  Result run(const std::vector<Goal>& goals, std::string_view outcome);

  // What was last found, as "amount = 5, risk.points = 530".
  std::string example() const;
  // Whether it sets several results of one model, which may not be able to go together.
  bool example_is_doubtful() const;

  // The term of a derived feature, or null for any other variable.
  const Term* definition(int32_t slot) const { return variables_[slot].definition; }

 private:
  struct Variable {
    const Term* definition = nullptr;
    bool may_be_missing = true;
    bool is_whole = false;
    double least = -INFINITY;
    double most = INFINITY;
    std::vector<std::string> choices;

    // What it is compared with, in the goals of one run.
    std::set<double> numbers;  // Times and durations are in microseconds.
    std::set<std::string> texts;

    std::vector<Value> candidates;
    bool has_every_value = false;  // Its candidates are all that it can be.
  };

  void collect_slots(const Term& term, bool through_features, std::set<int32_t>& slots) const;
  void collect_constants(const Term& term);
  void choose_candidates(int32_t slot);

  // Found or Impossible among the candidates, or else Unknown once the steps have run out.
  Result explore(const std::vector<Goal>& goals, bool derives);
  Result descend(const std::vector<Goal>& goals, const std::vector<std::set<int32_t>>& slots,
                 bool derives);

  const Decision& decision_;
  std::vector<Variable> variables_;  // By slot.
  std::vector<Value> values_;        // One that has not been chosen is unavailable.
  std::set<int32_t> collected_;      // The derived features whose constants have been noted.
  std::string outcome_;
  int64_t steps_left_ = 0;
};

}  // namespace tael::decision
