#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "tael/error.h"
#include "tael/tensor.h"

namespace tael {

struct LoadOptions {
  std::string device = "cpu";           // Or "cuda", "cuda:1" or "auto".
  std::optional<int64_t> table_memory;  // GPU: the most bytes that embedding tables may take there.
  bool resident = false;  // GPU: keep a small model running, for single rows and ticks.

  // The outputs to compute, by name and in this order. Empty means the model's usual ones.
  std::vector<std::string> outputs;

  bool all_rounds = false;        // XGBoost with early stopping: go on past the best round.
  std::optional<double> missing;  // XGBoost: the value that stood for missing in training.
  std::vector<std::string> category_columns;  // LightGBM: those with categories, if in doubt.
  std::vector<std::string> extra_outputs;     // ONNX: inner tensors to make outputs too.
  std::vector<std::string> op_libraries;      // ONNX: shared libraries with custom operators.
};

struct ColumnInfo {
  std::string name;                     // Empty where the model knows it only by position.
  std::vector<std::string> categories;  // A tensor of numbers holds a category's index here.
};

struct TensorInfo {
  std::string name;
  DType dtype = DType::F32;
  Shape shape;                      // -1 for an extent that varies, such as the batch.
  std::vector<ColumnInfo> columns;  // Empty, or one for each element of a row.
};

// A model that is ready to run. It never changes, so threads may share it. Copies are cheap.
class __attribute__((visibility("default"))) Model {
 public:
  // Takes a model file or an engine file. Throws Error.
  static Model load(const std::string& path, const LoadOptions& options = {});

  // It is never moved, so none is ever empty.
  Model(const Model&) = default;
  Model& operator=(const Model&) = default;

  const std::vector<TensorInfo>& inputs() const;
  const std::vector<TensorInfo>& outputs() const;

  // Writes an engine file, whole or not at all. It has all of the model's outputs, and replaces no
  // other kind of file.
  void save(const std::string& path) const;

 private:
  friend class ExplainSession;
  friend class Session;
  friend class Stream;
  struct Loaded;
  explicit Model(std::shared_ptr<const Loaded> loaded) : loaded_(std::move(loaded)) {}

  std::shared_ptr<const Loaded> loaded_;
};

// Views of a session's memory, valid until its next call. Strings may also point into the inputs.
struct Prediction {
  std::span<const TensorView> outputs;   // In the order of Model::outputs().
  std::span<const int64_t> failed_rows;  // Ascending. Their outputs are NaN or 0.
};

// Runs a model for one thread at a time, and keeps it alive.
class __attribute__((visibility("default"))) Session {
 public:
  // `threads` counts the caller's. No result depends on it.
  explicit Session(const Model& model, int threads = 1);
  ~Session();
  Session(Session&&) noexcept;
  Session& operator=(Session&&) noexcept;

  // Takes the inputs in the order of Model::inputs(). Allocates nothing once it has seen a call as
  // large. Throws Error if the call as a whole is wrong; a bad row fails alone.
  Prediction run(std::span<const TensorView> inputs);
  Prediction run(const TensorView& input) { return run({&input, 1}); }

  // Why this row of the last call failed. Empty if it did not.
  std::string failure(int64_t row) const;

 private:
  struct Running;
  std::unique_ptr<Running> running_;
};

}  // namespace tael
