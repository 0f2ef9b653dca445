#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "tael/model.h"

namespace tael {

struct AttributionOptions {
  // Typical rows to compare with: the model's inputs, each with the same rows. They are read only
  // while the session is made. A network needs them; a forest or a scorecard can do without.
  std::span<const TensorView> reference;
  std::string output;  // Empty means the margin or, where the model has none, the score.
};

// Splits a model's output among its columns, for one thread at a time. A copy is cheap, shares what
// was prepared, and serves another thread.
class __attribute__((visibility("default"))) ExplainSession {
 public:
  // Throws Error, saying what would help, if the model cannot be explained so.
  explicit ExplainSession(const Model& model, const AttributionOptions& options = {});
  ExplainSession(const ExplainSession& other);
  ExplainSession& operator=(const ExplainSession&) = delete;
  ~ExplainSession();

  // The model's columns, in the order of the attributions.
  const std::vector<std::string>& columns() const;
  // The numbers in one row of the output that is explained.
  int32_t output_count() const;

  // Explains one row of the inputs, which are as for Session::run. For each of output_count()
  // numbers, it gives an attribution for each column and then the bias, which add up to that
  // number. The result lasts until the next call.
  std::span<const double> explain(std::span<const TensorView> inputs, int64_t row = 0);
  std::span<const double> explain(const TensorView& input, int64_t row = 0) {
    return explain({&input, 1}, row);
  }

 private:
  struct Running;
  std::unique_ptr<Running> running_;
};

}  // namespace tael
