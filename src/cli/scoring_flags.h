#pragma once

#include <optional>
#include <string>

#include "cli/explain_flags.h"
#include "cli/model_options.h"
#include "cli/progress_bar.h"
#include "cli/table_flags.h"
#include "jobs/models/file_scorer.h"

namespace tael::cli {

// What `score` and `verify` share: a model, a table, and how to score the one by the other.
struct ScoringFlags {
  ModelOptions model;
  std::string input;
  std::string id;
  std::string label;
  bool raw = false;
  std::string output_name;
  std::optional<int64_t> batch_size;
  TableFlags table;
  ExplainFlags explain;  // A command that offers these adds their options.

  // With a command's own options in their place among these.
  Options options(const Options& own);

  // Loads the model and opens the table. The bar must outlive the scorer.
  FileScorer open(ProgressBar& progress, bool keep_going) const;
};

}  // namespace tael::cli
