#pragma once

#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "compiler/keyless_queries.h"
#include "engine/runner.h"
#include "serving/binding.h"

namespace tael::serving {

// Runs several requests as one call to an engine. One thread at a time.
class BatchRunner {
 public:
  struct Timing {
    ComputeTimes times;
    // The call was larger than any before, so it may have allocated or compiled, and its time says
    // nothing of the model's cost.
    bool cold = false;
    int64_t out_of_range = 0;  // Input values unlike those that the engine was calibrated on.
  };

  BatchRunner(std::shared_ptr<const Engine> engine, int threads, const Binding& binding);

  bool is_on_gpu() const { return runner_.engine().device().kind == Device::Kind::Cuda; }

  // Does now what a first batch with up to these symbols would.
  void reserve(Symbols symbols);

  // Takes bound requests, and gives each its outputs or its own failure, and its times. Empty if
  // the call as a whole failed.
  std::optional<Timing> run(std::span<Ticket* const> requests, TimePoint now);

 private:
  Timing run_together(std::span<Ticket* const> requests, TimePoint now);
  bool note_size(Symbols symbols);
  void size_inputs();
  std::span<const TensorView> gather(std::span<Ticket* const> requests);
  void hand_out(const Results& results, int64_t first_row, bool alone, Request& request);

  Runner runner_;
  std::unique_ptr<ExplainRunner> explain_runner_;  // Null unless the binding has an explainer.
  const Binding& binding_;
  KeylessCheck keyless_;
  std::vector<int64_t> symbols_;  // Of the last call that merged requests.
  std::vector<int64_t> room_;  // For each symbol, the power of two that the largest call reached.
  std::vector<Buffer> staging_;
  std::vector<TensorView> inputs_;
};

}  // namespace tael::serving
