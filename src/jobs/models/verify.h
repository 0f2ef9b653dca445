#pragma once

#include <optional>
#include <string>

#include "jobs/models/comparison.h"
#include "jobs/models/file_scorer.h"
#include "table/table_settings.h"

namespace tael {

struct Expectation {
  std::string path;  // Of the expected scores, laid out as score_to_csv writes them.
  TableSettings table;
  std::optional<double> tolerance;  // By default, what Tael promises for the model's format.
  std::optional<double> cutoff;
};

// Scores the file and compares each row with the expected one.
Comparison verify_scores(FileScorer& file, const Expectation& expectation);

}  // namespace tael
