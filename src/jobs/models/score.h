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

// Writes each row's id, score and any attributions through a TableWriter. `positive` is the label
// that the model predicts, if that is not 1.
ScoreResult write_scores(FileScorer& file, const std::string& output, const std::string& positive);

}  // namespace tael
