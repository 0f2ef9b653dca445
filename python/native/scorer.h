#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "engine/runner.h"
#include "native/arrays.h"
#include "native/block_explainer.h"
#include "native/columns.h"

namespace tael::python {

// An engine, as Python calls it. Each member takes the interpreter's lock as held, and lets go of
// it while the model runs, so any number of threads may call at once.
//
// A call gives one array, or a list with one for each output where `all_outputs` was set. A failed
// row throws, or with `keep_going` gets NaN and a warning. With an explainer, the array holds
// attributions.
class Scorer {
 public:
  Scorer(std::shared_ptr<const Engine> engine, int threads, bool all_outputs,
         std::shared_ptr<const Explainer> explainer = nullptr);
  Scorer(const Scorer&) = delete;
  ~Scorer();

  const Engine& engine() const { return *engine_; }
  // Throws for a model whose inputs are not rows of a fixed width.
  const RowSchema& schema() const;

  // Takes an array of numbers in the order of the model's columns. Gives None for all else.
  nb::object run_array(nb::handle object, bool keep_going);

  // Takes a dense array for each input.
  nb::object run_tensors(const nb::list& arrays, bool keep_going);

  // Takes, for each field, an array of numbers or a pair of int32 codes and a list of texts.
  nb::object run_columns(const nb::list& columns, bool keep_going);

 private:
  struct Worker;
  class Lease;
  class Collector;

  nb::object run_whole(std::span<const TensorView> inputs, bool keep_going);
  nb::object run_rows(std::span<const Source> sources, int64_t rows, int64_t block_rows,
                      bool keep_going);
  void note_faults(const Results& results, int64_t first, Troubles& troubles) const;
  void report(const Troubles& troubles, bool keep_going) const;
  Shape shown(Shape shape) const;
  const RowSchema& schema_of_column(int32_t field);

  std::shared_ptr<const Engine> engine_;
  std::shared_ptr<const Explainer> explainer_;
  int threads_;
  bool all_outputs_;

  std::optional<RowSchema> schema_;
  std::string why_no_schema_;
  bool is_one_matrix_ = false;  // One input, whose elements are in the order of the columns.
  bool takes_text_ = false;
  int64_t block_rows_ = 1;
  std::vector<std::unique_ptr<RowSchema>> column_schemas_;  // By field, once needed.

  std::vector<std::unique_ptr<Worker>> idle_;
};

}  // namespace tael::python
