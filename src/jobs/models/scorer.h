#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "base/thread_pool.h"
#include "engine/runner.h"
#include "explain/explainer.h"
#include "table/column_converter.h"
#include "table/row_reader.h"

// The jobs of this folder are what `tael score`, `verify`, `build` and `inspect` do, as calls that
// return values; the command line and Python only spell their settings. All scoring goes one way. A
// reader turns a file or a table in memory into batches of the model's inputs, a ScoreRunner runs
// them, and a ScoreSink takes the results as columns, to write, compare or keep.

namespace tael {

// Takes each thing that the user should hear while a job runs, as a sentence.
using Notify = std::function<void(const std::string&)>;

// The name of the model's score or, if `raw`, of its margin. Throws InvalidArgument, with the
// setting that chooses an output, if it has none.
std::string choose_score(const Graph& graph, bool raw);

struct ScorerOptions {
  std::vector<std::string> outputs;   // Empty for the model's usual ones.
  std::optional<int64_t> batch_rows;  // The most in one call of the model, for one thread.
  std::shared_ptr<const Explainer> explainer;
};

// A model that is ready to score rows. Immutable, and safe to share among threads.
class Scorer {
 public:
  Scorer(const Graph& graph, const Backend& backend, const ScorerOptions& options);
  Scorer(const Scorer&) = delete;

  const Engine& engine() const { return *engine_; }
  const Graph& graph() const { return engine_->graph(); }
  const Explainer* explainer() const { return explainer_.get(); }
  int64_t batch_rows() const { return batch_rows_; }

  // Whether the inputs are rows of a fixed width. If not, schema() throws, saying why.
  bool takes_rows() const { return schema_.has_value(); }
  const RowSchema& schema() const;

  // The results are the outputs and then, with an explainer, the attributions: float64, with a
  // number for each field and the bias, for each explained column. These are their types, in the
  // shapes that a call of one row gives.
  const std::vector<TensorView>& results() const { return results_; }

 private:
  friend class ScoreRunner;

  std::shared_ptr<const Engine> engine_;
  std::shared_ptr<const Explainer> explainer_;
  std::optional<RowSchema> schema_;
  std::string why_no_schema_;
  int64_t batch_rows_ = 1;
  std::vector<TensorView> results_;
};

// What went wrong with single rows.
struct RowTroubles {
  std::map<int64_t, std::string> failures;    // By row.
  std::map<int32_t, int64_t> unknown_counts;  // Of categories, by field.
};

// Takes the results of a table's rows, in their order.
class ScoreSink {
 public:
  virtual ~ScoreSink() = default;

  // Neighbouring rows that all have results, with a column for each of Scorer::results(). `rows` is
  // empty for a table in memory.
  virtual void add(const ColumnBatch& results, std::span<const RowInfo> rows) = 0;
  virtual void add_failed(const RowInfo& row) = 0;

  // A file has a sink for each thread, and they add side by side. After each block of rows this is
  // called for one sink at a time, in the file's order.
  virtual void deliver() {}
};

// Runs a scorer for one caller at a time. The scorer must outlive it.
class ScoreRunner {
 public:
  ScoreRunner(const Scorer& scorer, int threads);

  // One call of the model. Its outputs are all of Scorer::results(), and last until the next call.
  Results run(std::span<const TensorView> inputs);

  // Adds the rows that failed in that call, numbered from `first`.
  void note_faults(const Results& results, int64_t first, RowTroubles& troubles) const;

  // Gives the sink the `count` rows of that call. Those that `troubles` lists have failed.
  void emit(const Results& results, int64_t first, int64_t count, std::span<const RowInfo> rows,
            const RowTroubles& troubles, ScoreSink& sink);

  // Scores a table in memory, in calls of `batch_rows`. Without `keep_going`, it stops at the first
  // call in which a row fails.
  RowTroubles score(const ColumnBatch& table, int64_t batch_rows, bool keep_going, ScoreSink& sink);

 private:
  const Scorer& scorer_;
  Runner runner_;
  std::optional<ColumnConverter> converter_;
  std::optional<ThreadPool> explaining_threads_;
  std::vector<ExplainRunner> explainers_;
  std::vector<double> attributions_;
  std::vector<TensorView> outputs_;
  ColumnBatch emitted_;
};

}  // namespace tael
