#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "jobs/models/scorer.h"

namespace tael {

// A table in a file, and how to score it.
struct FileScoring {
  std::string input;  // "-" is standard input.
  TableOptions table;
  bool raw = false;
  std::string select;  // An output to give in place of the score.
  std::optional<int64_t> batch_rows;
  std::shared_ptr<const Explainer> explainer;
  int threads = 1;
  bool keep_going = false;  // A row that fails is a note, and not the end.

  Notify notify = [](const std::string&) {};
};

struct ScoringTotals {
  int64_t rows = 0;
  int64_t failed_rows = 0;
};

// Streams a file through a model on several threads, in constant memory. The score is the first of
// the results that a sink gets, and any attributions are the last.
class FileScorer {
 public:
  // Compiles the model and finds the table's columns. Messages call the model `model_name`.
  FileScorer(const Graph& model, const std::string& model_name, const Backend& backend,
             FileScoring scoring);

  const FileScoring& settings() const { return settings_; }
  const Scorer& scorer() const { return *scorer_; }
  const Table& table() const { return *table_; }
  const Output& output() const { return scorer_->graph().outputs[0]; }
  DType score_type() const { return scorer_->results()[0].dtype; }
  int64_t scores_in_row() const { return scorer_->results()[0].shape.elements(); }

  // What a table of results calls these columns: as the user did, unless that was by number. Empty
  // where there is none.
  std::string id_name() const;
  std::string label_name() const;

  // Makes a sink for each thread. What was inferred about the table goes to `notify`, even if a row
  // then fails.
  ScoringTotals run(FunctionRef<std::unique_ptr<ScoreSink>()> make_sink);

 private:
  class Worker;

  FileScoring settings_;
  std::string name_;  // Of the table, in messages.
  std::unique_ptr<Scorer> scorer_;
  std::unique_ptr<Table> table_;
  ScoringTotals totals_;
  int64_t blocks_taken_ = 0;
};

// Passes on a table's notes and the remarks on its rows, each under the table's name.
void notify_of_remarks(const std::string& name, const Table& table, const Remarks& remarks,
                       const Notify& notify);

}  // namespace tael
