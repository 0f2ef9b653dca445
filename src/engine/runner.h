#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/engine.h"

namespace tael {

// Views into a runner's memory, valid until its next call. Strings may also point into the inputs.
struct Results {
  std::span<const TensorView> outputs;  // In the order of the engine's graph.
  std::span<const RowFault> faults;     // One for each row. A failed row's outputs are NaN or 0.
  int64_t failed_rows = 0;
};

// Checks inputs against a graph's and finds its symbols. Throws InvalidArgument, naming the input,
// for a wrong count, type or shape. Allocates nothing.
void bind_symbols(const Graph& graph, std::span<const TensorView> inputs,
                  std::span<int64_t> symbols);

// Runs an engine for one caller, one thread at a time.
class Runner {
 public:
  explicit Runner(std::shared_ptr<const Engine> engine, int threads = 1);

  const Engine& engine() const { return *engine_; }

  // Takes the inputs in the order of the engine's graph. Allocates nothing once it has seen a call
  // as large. Throws if the call as a whole is wrong; a bad row fails alone. With a `profile`, a
  // runner of one thread adds each step's time to it, and may allocate.
  Results run(std::span<const TensorView> inputs, Profile* profile = nullptr);

  // Does now what a first call with up to these symbols would.
  void reserve(Symbols symbols);

 private:
  void prepare(std::span<const TensorView> inputs);
  void size_outputs(Symbols symbols);

  std::shared_ptr<const Engine> engine_;
  std::unique_ptr<Context> context_;

  std::vector<TensorView> prepared_for_;  // The types and shapes of the last call.
  bool prepared_ = false;
  std::vector<int64_t> symbols_;
  std::vector<const void*> input_data_;
  std::vector<Buffer> output_memory_;
  std::vector<void*> output_data_;
  std::vector<TensorView> outputs_;
  std::vector<RowFault> faults_;
};

}  // namespace tael
