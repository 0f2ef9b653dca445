#pragma once

#include <memory>
#include <string>
#include <vector>

#include "jobs/models/scorer.h"
#include "native/arrays.h"

namespace tael::python {

// A Scorer, as Python calls it: arrays in, and arrays out. Each member takes the interpreter's lock
// as held, and lets go of it while the model runs, so any number of threads may call at once.
//
// A call gives one array, or a list with one for each output where `all_outputs` was set. A failed
// row throws, or with `keep_going` gets NaN and a warning. With an explainer, the array holds
// attributions.
class Predictor {
 public:
  Predictor(const Graph& graph, const Backend& backend, const ScorerOptions& options, int threads,
            bool all_outputs);
  Predictor(const Predictor&) = delete;
  ~Predictor();

  const Scorer& scorer() const { return scorer_; }

  // The quick ways in. Takes an array of numbers in the order of the model's columns, or a
  // dictionary of single values with the keys of the last such call. Gives None for all else.
  nb::object run_plain(nb::handle object, bool keep_going);
  // Says which of a dictionary's keys each field takes.
  void expect_record(const nb::list& keys, const std::vector<int32_t>& sources);

  // Takes a dense array for each input.
  nb::object run_tensors(const nb::list& arrays, bool keep_going);

  // Takes, for each field, an array of numbers or a pair of int32 codes and a list of texts.
  nb::object run_columns(const nb::list& columns, bool keep_going);

 private:
  struct Worker;
  class Lease;
  class ArraySink;

  nb::object run_array(const ArrayView& array, bool keep_going);
  nb::object run_record(nb::handle record, bool keep_going);
  nb::object run_whole(Worker& worker, std::span<const TensorView> inputs, bool keep_going);
  nb::object run_rows(const ColumnBatch& table, int64_t batch_rows, bool keep_going);
  void report(const RowTroubles& troubles, bool keep_going) const;
  Shape shown(Shape shape) const;

  Scorer scorer_;
  int threads_;
  bool all_outputs_;

  bool is_one_matrix_ = false;  // One input, whose elements are in the order of the columns.
  bool takes_text_ = false;
  int64_t batch_rows_ = 1;

  std::vector<nb::object> record_keys_;
  std::vector<int32_t> record_fields_;  // For each key, or -1 where the model has no use for it.

  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace tael::python
