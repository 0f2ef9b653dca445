#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "base/function_ref.h"
#include "cli/explain_flags.h"
#include "cli/model_options.h"
#include "cli/table_flags.h"
#include "table/row_reader.h"

namespace tael::cli {

// What `score` and `verify` share: a model, a table, and how to score the one by the other.
struct ScoringOptions {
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
};

// Takes one thread's share of the scores.
class ScoreSink {
 public:
  virtual ~ScoreSink() = default;

  // Sinks do this side by side. `scores` is flat. It and the attributions, if any were asked for,
  // are empty for a row that failed.
  virtual void add(const RowInfo& row, const TensorView& scores,
                   std::span<const double> attributions) = 0;
  // After each block of rows: one sink at a time, in the table's order.
  virtual void deliver() = 0;
};

struct ScoringTotals {
  int64_t rows = 0;
  int64_t failed_rows = 0;
};

// Streams a table through a model on several threads.
class TableScorer {
 public:
  // Loads the model and finds the table's columns.
  explicit TableScorer(const ScoringOptions& options);

  const Table& table() const { return *table_; }
  const Graph& graph() const { return engine_->graph(); }
  const Output& output() const { return graph().outputs[0]; }
  DType score_type() const { return graph().type(output().value).dtype; }
  int64_t scores_in_row() const { return scores_in_row_; }
  const RowSchema& schema() const { return schema_; }
  // Null unless attributions were asked for.
  const Explainer* explainer() const { return explainer_.get(); }

  // What a table of results calls these columns: as the user did, unless that was by number. Empty
  // where there is none.
  std::string id_name() const;
  std::string label_name() const;

  // A row that fails is an error that names its line or, with `keep_going`, a message. Prints what
  // was inferred about the table, on standard error.
  ScoringTotals run(FunctionRef<std::unique_ptr<ScoreSink>()> make_sink, bool keep_going,
                    bool show_progress);

 private:
  class Worker;
  struct Shared;

  TableScorer(const ScoringOptions& options, const Graph& model);

  std::string name_;  // Of the table, in messages.
  int threads_;
  std::shared_ptr<const Engine> engine_;
  RowSchema schema_;
  std::unique_ptr<Table> table_;
  std::shared_ptr<const Explainer> explainer_;
  int64_t scores_in_row_;
  int64_t batch_size_;
};

// Prints a table's notes and the remarks on its rows, on standard error.
void print_remarks(const std::string& name, const Table& table, const Remarks& remarks);

}  // namespace tael::cli
