#pragma once

#include <optional>
#include <string>

#include "jobs/models/file_scorer.h"
#include "stats/power.h"

namespace tael {

struct ScoreResult : ScoringTotals {
  std::optional<Power> power;  // Where there are labels of both classes.
  std::string power_summary;   // With labels: the figures, or why there are none.
};

// Writes each row's id, score and any attributions as CSV, whole or not at all. "-" is standard
// output. `positive` is the label that the model predicts, if that is not 1.
ScoreResult score_to_csv(FileScorer& file, const std::string& output, const std::string& positive);

}  // namespace tael
