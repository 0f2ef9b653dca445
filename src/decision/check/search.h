#pragma once

#include <set>
#include <string>
#include <vector>

#include "decision/check/candidates.h"
#include "decision/check/goal.h"
#include "decision/check/tied_results.h"
#include "decision/folder/decision.h"
#include "decision/rules/list_edits.h"

namespace tael::decision {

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
  // Whether it sets several results of one model, which are not tied and so may not go together.
  bool example_is_doubtful() const;

  // The term of a derived feature, or null for any other variable.
  const Term* definition(int32_t slot) const { return variables_[slot].definition; }

 private:
  struct Variable {
    const Term* definition = nullptr;
    Domain domain;  // With the constants of the goals of one search.
    std::vector<Value> candidates;
  };

  void declare_object(const InputField& object, bool may_be_missing);
  void collect_slots(const Term& term, bool through_features, std::set<int32_t>& slots) const;
  void collect_domains(const Term& term, std::set<Domain*>& domains);
  void collect_constants(const Term& term);
  // Gives tied results candidates that go together, on and between the constants of them all.
  void share_constants(const std::vector<TiedResult>& tied, const std::set<int32_t>& slots);
  // Chooses the candidates of the variables that the goals read.
  void prepare(const std::vector<Goal>& goals);
  bool is_impossible_with_stand_ins(const std::vector<Goal>& goals);
  // False if the values so far give an object some members, and not all that it needs.
  bool is_possible(const InputField& object, bool& has_member) const;
  // The slots of two tied results whose values do not go together, or none.
  std::set<int32_t> find_disagreement() const;

  // Found or Impossible among the candidates, or else Unknown once the steps have run out.
  Result explore(const std::vector<Goal>& goals, bool derives);
  // If that is Impossible, `culprits` gets the variables whose values make it so. The search goes
  // straight back to the latest of those, as no other value of a later one could help.
  Result descend(const std::vector<Goal>& goals, const std::vector<std::set<int32_t>>& slots,
                 bool derives, std::set<int32_t>& culprits);

  const Decision& decision_;
  std::vector<Variable> variables_;            // By slot.
  std::vector<std::vector<TiedResult>> ties_;  // By model.
  std::vector<Value> values_;                  // One that has not been chosen is unavailable.
  std::set<int32_t> collected_;  // The derived features whose constants have been noted.
  bool reads_list_ = false;      // One that a server can edit, so that its file proves nothing.
  std::set<const NamedList*> filled_lists_;  // The empty ones, and what is supposed of them.
  ListEdits supposed_entries_;
  MemberConstants members_;
  ValueStore candidate_store_;
  ValueStore derived_store_;
  std::string outcome_;
  std::set<int32_t> culprits_;  // Of the last exploration.
  int64_t steps_left_ = 0;
};

}  // namespace tael::decision
