#pragma once

#include <memory>
#include <vector>

#include "base/thread_pool.h"
#include "engine/runner.h"
#include "explain/explainer.h"

namespace tael::python {

// Explains the rows of a call on several threads, for one caller at a time.
class BlockExplainer {
 public:
  BlockExplainer(const std::shared_ptr<const Explainer>& explainer, int threads);

  // Float64 [batch, fields + 1], with an axis of outputs between the two if there are several.
  static TensorType result_type(const Explainer& explainer);

  // The model's results for these inputs, with the attributions as their one output. They last
  // until the next call.
  Results explain(std::span<const TensorView> inputs, Results scored);

 private:
  TensorType type_;
  ThreadPool threads_;
  std::vector<ExplainRunner> runners_;
  std::vector<double> values_;
  TensorView attributions_;
};

}  // namespace tael::python
