#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>

#include "stats/sorted_spool.h"

// This folder has the two figures by which a risk team watches a model. Its power, here, is how
// well its scores tell the cases that went bad from the others. Its stability, in stability.h, is
// how far today's values have drifted from those that it was built on. Power needs the scores in
// order, and there may be more than fit in memory, so they are sorted through a file
// (sorted_spool.h) rather than estimated.

namespace tael {

// How well scores separate two classes.
struct Power {
  double auc = 0;  // Ties get half credit.
  double ks = 0;   // The largest gap between the two distributions, at distinct scores.

  double gini() const { return 2 * auc - 1; }
};

// Measures Power exactly, for any number of rows, in 16 MiB by default.
class PowerMeter {
 public:
  explicit PowerMeter(size_t scores_in_memory = 1 << 20)
      : positives_(scores_in_memory), negatives_(scores_in_memory) {}

  // The score is not NaN.
  void add(double score, bool is_positive) { (is_positive ? positives_ : negatives_).add(score); }

  int64_t positives() const { return positives_.size(); }
  int64_t negatives() const { return negatives_.size(); }

  // Once, after the last score. Empty unless there were both classes.
  std::optional<Power> finish();

 private:
  SortedSpool positives_;
  SortedSpool negatives_;
};

}  // namespace tael
