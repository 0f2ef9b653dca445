#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "stats/power.h"
#include "table/row_reader.h"

namespace tael {

// The class that a label stands for, from 0 up to `count`: by `positive` if that is given, by the
// model's `names`, or as a number. Empty for a missing label, or one that is no class.
std::optional<int64_t> class_of_label(std::string_view label, std::string_view positive,
                                      std::span<const std::string> names, int64_t count);

// AUC and KS of a table's scores against its label column.
class LabelPower {
 public:
  // The rows that one thread has seen since it last delivered.
  struct Part {
    std::vector<double> positives;
    std::vector<double> negatives;
    int64_t left_out = 0;
    std::string strange_label;  // The first that is neither class, described.
  };

  // `positive` is the label of the class that the model predicts, and all others are negative. If
  // it is empty, the labels are the model's `classes`, or 0 and 1. Positive rows have the high
  // scores, or the low ones where `higher_is_better`, as with a scorecard's points.
  LabelPower(std::string positive, std::vector<std::string> classes, int64_t scores_in_row,
             DType score_type, bool higher_is_better);

  // Safe on several threads at once. `scores` is empty for a row that failed.
  void add(const RowInfo& row, const TensorView& scores, Part& part) const;
  // Empties the part.
  void deliver(Part& part);

  // One sentence: the figures, or why there are none. Any figures go to `power` too.
  std::string finish(std::optional<Power>& power);

 private:
  std::string positive_;
  std::vector<std::string> classes_;
  std::string obstacle_;
  bool has_one_score_;
  bool higher_is_better_;
  PowerMeter meter_;
  int64_t left_out_ = 0;
};

}  // namespace tael
