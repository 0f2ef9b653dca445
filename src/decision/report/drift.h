#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "decision/features/value_text.h"
#include "decision/folder/decision.h"
#include "stats/stability.h"

namespace tael::decision {

// With fewer records on a side, chance alone often takes the PSI of ten bins over 0.10.
constexpr int64_t kLeastForPsi = 300;

struct DriftOptions {
  int32_t bins = 10;
  double psi_floor = kDefaultPsiFloor;
};

// How one value is spread in the baseline and since.
struct Shift {
  std::string name;
  std::string kind;  // "outcome", "score", "input" or "feature".
  std::vector<std::string> labels;
  std::vector<double> edges;  // For a number.
  std::vector<int64_t> expected;
  std::vector<int64_t> actual;
  double psi = 0;
  std::vector<double> psi_by_period;

  // NaN for a period with no value.
  double psi_in(size_t period) const {
    return period < psi_by_period.size() ? psi_by_period[period] : NAN;
  }
  void write(JsonWriter& json) const;
};

// Compares a decision's outcome, scores, inputs and features between two sets of records, in
// bounded memory.
class Drift {
 public:
  // The ranges of a number are frozen from this many of the baseline's records, or all if fewer.
  static constexpr int64_t kMostSampled = 100'000;

  Drift(const Decision& decision, const DriftOptions& options);

  // All of the baseline comes first. The record's scores are left out for `other_models`, which
  // were not then the models that they are now.
  void add_baseline(const JsonValue& record, std::span<const std::string> other_models);
  // Each period, such as a month, is compared with the baseline too. A record may count in its
  // period alone, as one that is part of the baseline does.
  void add_later(const JsonValue& record, std::span<const std::string> other_models,
                 bool is_recent = true, size_t period = 0);

  int64_t baseline_count() const { return baseline_count_; }
  int64_t recent_count() const { return recent_count_; }

  // Leaves out times, the customer, and text that could tell people apart.
  std::vector<Shift> shifts();

 private:
  struct Track {
    Shift shift;
    std::vector<std::string> path;  // To its member of a record.
    Type type = Type::Number;
    bool is_listed = false;  // Its texts are declared, so they are no one's own.

    // A number waits in the sample until the bins are frozen. For anything else, the first two bins
    // are for missing and for what the baseline lacks, and the texts follow.
    std::vector<double> sample;
    Bins bins = Bins();
    bool has_many_texts = false;
    std::vector<std::vector<int64_t>> by_period;

    bool is_number() const { return type == Type::Number || type == Type::Duration; }
    // Nothing if the record says nothing of it, which is not to say that it is missing.
    std::optional<Value> read(const JsonValue& record,
                              std::span<const std::string> other_models) const;
    size_t find_text(const Value& value, bool may_add);
  };

  void follow(std::string kind, std::string name, std::vector<std::string> path, Type type,
              bool is_listed = false);
  void freeze();

  DriftOptions options_;
  std::vector<Track> tracks_;
  bool is_frozen_ = false;
  int64_t baseline_count_ = 0;
  int64_t recent_count_ = 0;
};

}  // namespace tael::decision
