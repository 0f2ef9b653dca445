#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <unordered_map>

#include "decision/log/reader.h"

namespace tael::decision {

// The reviews and the outcomes that a log has for some decisions, to be found by their entries.
class FollowUpTable {
 public:
  struct Outcome {
    bool is_bad = false;
    double loss = 0;
  };

  // The outputs that are numbers, by name.
  using Prices = std::map<std::string, double>;
  static Prices prices_in(const JsonValue& answer_or_review);

  struct Reviewed {
    std::string outcome;
    Prices prices;
  };

  FollowUpTable() = default;
  // The filter is the one that chooses the decisions. An outcome that says that it befell after
  // `as_of` is left out.
  FollowUpTable(LogReader& reader, const LogFilter& decisions, int64_t as_of = INT64_MAX);

  // Each is null if the case has none.
  const Reviewed* review_of(const Entry& decided) const;
  const Outcome* outcome_of(const Entry& decided) const;

  // These two go by all the decision's outcomes, whenever it was asked.
  bool has_outcomes() const { return has_outcomes_; }
  bool has_good_outcomes() const { return has_good_outcomes_; }

 private:
  std::unordered_map<uint64_t, Reviewed> reviews_;  // By case_number().
  std::unordered_map<uint64_t, Outcome> outcomes_;
  bool has_outcomes_ = false;
  bool has_good_outcomes_ = false;
};

}  // namespace tael::decision
