#pragma once

#include <cmath>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "base/function_ref.h"
#include "decision/report/tally.h"
#include "stats/power.h"

namespace tael::decision {

// What a report keeps of each decision until it has read them all.
struct CaseRow {
  int32_t day = 0;    // Of the request, in UTC.
  int32_t month = 0;  // Among the report's.
  double amount = 0;
  std::optional<bool> is_bad;
  bool is_approved = false;  // In the end, after any review.
};

struct ScoredCase {
  double score = 0;
  double points = NAN;  // If the model has them.
  size_t row = 0;       // Among the cases.
};

// How some labelled scores did.
struct Performance {
  Cases cases;
  std::optional<Power> power;   // Empty with one class.
  bool is_probability = false;  // Of going bad, so that a mean score predicts a bad rate.
  double mean_score = NAN;
  double brier = NAN;  // For a probability: the mean square of its errors.

  double auc() const { return power ? power->auc : NAN; }
  // Members of an open object.
  void write(JsonWriter& json) const;
};

// How many cases reviewers can take: so many a day, or a share of all.
struct Capacity {
  double size = 0;
  bool is_share = false;

  // From "100", "100/day" or "2%". Throws InvalidArgument.
  static Capacity parse(const std::string& text);
  std::string name() const;
};

// How well one model file's scores told bad cases from good.
class ModelPower {
 public:
  // A quantile of the labelled scores.
  struct Band {
    std::string label;
    Cases cases;
    double mean_score = 0;
  };

  // What a rule would have done that approved all the cases with this score or a safer one.
  struct CutOff {
    ScoredCase last;
    Cases approved;
    double bad_rate = NAN;  // It is not known where the cut-off approves cases that have no labels.
  };

  // What reviewers would have caught, had they taken the riskiest cases first.
  struct Catch {
    Capacity capacity;
    Cases reviewed;
    double precision = NAN;
    double recall = NAN;
    double precision_by_amount = NAN;
    double recall_by_amount = NAN;
  };

  // The scores come in the order of the log, which settles ties at a capacity.
  ModelPower(std::vector<ScoredCase> scores, bool high_is_bad, std::span<const CaseRow> rows,
             int32_t bins, std::span<const Capacity> capacities);

  // The performance within each of so many parts. A negative part is none of them.
  std::vector<Performance> by_part(std::span<const CaseRow> rows, size_t parts,
                                   FunctionRef<int32_t(size_t row)> part_of) const;
  int64_t scored() const { return std::ssize(worst_first_); }
  void write(JsonWriter& json) const;

  std::string name;
  std::string file;
  std::vector<std::string> versions;  // Of the decision, that ran this file.

  Performance overall;
  std::vector<Band> bands;
  std::vector<std::pair<double, double>> roc;  // The shares of good and of bad, worst score first.
  std::vector<CutOff> cut_offs;                // The strictest first.
  std::vector<Catch> catches;

 private:
  void find_bands(std::span<const CaseRow> rows, int32_t bins);
  void trace_roc(std::span<const CaseRow> rows);
  void trace_cut_offs(std::span<const CaseRow> rows);
  Catch review(std::span<const CaseRow> rows, const Capacity& capacity) const;

  std::vector<ScoredCase> worst_first_;
  bool high_is_bad_;
  bool is_probability_;
};

}  // namespace tael::decision
