#pragma once

#include <memory>
#include <span>
#include <vector>

#include "base/function_ref.h"
#include "engine/runner.h"

namespace tael::compress {

// Real rows for a model.
struct Sample {
  std::vector<Tensor> inputs;  // In the graph's order. The first axis of each counts rows.
  std::vector<double> labels;  // Empty, or each row's class from 0, and NaN where it has none.

  int64_t rows() const { return inputs[0].shape()[0]; }
  Sample subset(std::span<const int64_t> chosen) const;
  // The first `count` rows, or all.
  Sample head(int64_t count) const;
};

struct SplitSample {
  Sample calibration;
  Sample held_out;
};

// Shuffles the rows, the same way each time, and gives calibration half of them, up to `most`.
SplitSample split_sample(const Sample& sample, int64_t most);

// Calls visit(inputs) for each batch that the engine should take the sample in.
void for_each_batch(const Engine& engine, const Sample& sample,
                    FunctionRef<void(std::span<const TensorView>)> visit);

// Where trial engines run.
struct Workbench {
  const Backend& cpu;
  const Backend& target;  // For timings, and for the results of device-bound engines.
  int threads = 1;
  int timed_threads = 1;  // As the engine will have.

  Runner runner_for(Graph graph, const EngineOptions& options = {}) const;

  // A runner whose outputs are these F32 values. Masked tokens give NaN.
  Runner observer(Graph graph, std::span<const ValueId> values) const;
};

// Whether a line that an observer gave holds data.
bool is_finite_line(std::span<const float> line);

}  // namespace tael::compress
