#pragma once

#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "decision/report/tally.h"
#include "stats/power.h"

namespace tael::decision {

struct LabelledScore {
  double score = 0;
  bool is_bad = false;
};

// How well one model file's scores told bad cases from good.
struct ModelPower {
  // A quantile of the scores.
  struct Band {
    std::string label;
    Cases cases;
    double mean_score = 0;
  };

  std::string name;
  std::string file;
  std::vector<std::string> versions;  // Of the decision, that ran this file.
  Cases cases;
  std::optional<Power> power;   // Empty with one class.
  bool is_probability = false;  // Of going bad, so that a mean score predicts a bad rate.
  double mean_score = 0;
  std::vector<Band> bands;
  std::vector<std::pair<double, double>> roc;  // The shares of good and of bad, worst score first.

  ModelPower(std::string model, std::vector<LabelledScore> scores, bool high_is_bad, int32_t bins);

  void write(JsonWriter& json) const;
};

}  // namespace tael::decision
