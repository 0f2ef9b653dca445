#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "engine/runner.h"
#include "explain/column_sources.h"
#include "explain/scaling.h"
#include "ir/forest.h"

namespace tael {

// A model that prepares its fields one by one, sums plain leaves, and scales the sums. Its Shapley
// values can be had exactly.
struct ForestModel {
  std::shared_ptr<const Forest> forest;
  std::vector<FieldSet> column_sources;
  std::vector<Scaling> outputs;

  // The forest's columns are one of the model's inputs, or else an engine computes them.
  int32_t input = 0;
  std::shared_ptr<const Engine> preparation;

  // Takes a graph with one output and no dead code. Empty if it is another kind of model.
  static std::optional<ForestModel> find(const Graph& graph, const RowSchema& schema,
                                         const Backend& backend, Combinations combinations);
};

// Gives the forest's columns for rows of the model's inputs. One thread at a time.
class ColumnReader {
 public:
  explicit ColumnReader(const ForestModel& model);

  // Valid until the next call. Empty if the model fails the row.
  std::optional<std::span<const double>> read(std::span<const TensorView> row);

  // Row after row. Throws InvalidArgument if the model fails one.
  std::vector<double> read_reference(const RowSchema& schema, std::span<const TensorView> rows);

 private:
  int32_t input_;
  std::optional<Runner> preparation_;
  std::vector<double> columns_;
};

}  // namespace tael
