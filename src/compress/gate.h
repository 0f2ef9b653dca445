#pragma once

#include <cmath>
#include <optional>
#include <string>
#include <vector>

#include "compress/scores.h"

namespace tael::compress {

// What may change. docs/guides/precision.md gives the meaning and the default of each.
struct Limits {
  std::optional<double> shift;
  std::optional<double> bias;
  std::optional<double> flips;
  std::optional<double> auc_loss;
  std::optional<double> ks_loss;
  std::optional<double> accuracy_loss;
  std::optional<double> psi;

  std::optional<double> cutoff;
  double tail = 0.05;  // The share of the rows.
  bool low_is_risky = false;
};

// For a message: what the checks against labels need.
std::string needs_of_labels();

struct Check {
  std::string name;    // "largest shift", "tail: bias".
  std::string detail;  // The output that is nearest its limit, or the figures before and after.
  double value = 0;
  double limit = 0;
  std::string flag;  // That sets the limit.

  bool holds() const { return std::abs(value) <= limit || (is_loss && value < 0); }
  // "0.0031 (score), within 0.02".
  std::string describe() const;

  bool is_loss = false;  // A negative one is a gain.
};

struct Verdict {
  int64_t rows = 0;
  std::vector<Check> checks;

  bool passed() const;
};

// How far scores are from the reference, over all outputs.
struct Deviation {
  double largest = 0;  // In the output's own units. Infinite if a score is no longer finite.
  double typical = 0;  // The root mean square, as a share of each output's limit.
};

// Compares scores with those of the original model, for the same rows.
class Gate {
 public:
  // Throws InvalidArgument if no row has finite scores, or a limit that is given cannot be checked.
  Gate(Scores reference, std::vector<double> labels, const Limits& limits);

  const Scores& reference() const { return reference_; }
  Verdict judge(const Scores& scores) const;
  // For any rows of the same model.
  Deviation deviation(const Scores& before, const Scores& after) const;

  // The number that a row is ranked by: a single score, or else that of the reference's top class.
  double headline(const Scores& scores, int64_t row) const;

 private:
  using Rows = std::vector<int64_t>;

  void find_scales();
  void settle_cutoff();
  void require_checks() const;
  Rows tail_of(int64_t column) const;
  int64_t top_class(const Scores& scores, int64_t row) const;
  bool flips(const Scores& scores, int64_t row) const;
  double shift_limit(int64_t column) const;

  void check_shifts(const Scores& scores, bool in_tail, std::vector<Check>& checks) const;
  void check_decisions(const Scores& scores, const Rows& rows, double allowance,
                       std::vector<Check>& checks) const;
  void check_labels(const Scores& scores, const Rows& rows, double allowance,
                    std::vector<Check>& checks) const;

  Scores reference_;
  std::vector<double> labels_;
  Limits limits_;
  Rows rows_;                      // Those with finite scores.
  std::vector<int64_t> columns_;   // Those that are not discrete.
  std::vector<double> scales_;     // By column: what the default limits are shares of.
  std::vector<Rows> tails_;        // By column.
  std::optional<int64_t> single_;  // The column of a single score.
  bool picks_class_ = false;
  bool scores_within_one_ = false;
};

}  // namespace tael::compress
