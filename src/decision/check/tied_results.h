#pragma once

#include <cstdint>
#include <vector>

#include "decision/folder/model.h"

// A model's margin, its probability and its points are one number on three scales. A policy often
// cuts off by one of them and prices by another, so a search must not choose them apart.

namespace tael::decision {

// One such result, as a function of the number that they share: the log-odds or, for a scorecard,
// the points.
struct TiedResult {
  int32_t slot = 0;
  bool is_probability = false;  // It is then the sigmoid of that number.
  double offset = 0;
  double factor = 1;

  double from_shared(double shared) const;
  double to_shared(double value) const;

  bool operator==(const TiedResult&) const = default;
};

// Empty unless all the model's files tie the same results in the same way.
std::vector<TiedResult> find_tied_results(const DecisionModel& model);

// Whether one run of the model could give both values, but for rounding.
bool go_together(const TiedResult& first, const Value& first_value, const TiedResult& second,
                 const Value& second_value);

}  // namespace tael::decision
