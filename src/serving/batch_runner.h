#pragma once

#include <memory>
#include <span>
#include <vector>

#include "engine/runner.h"
#include "serving/binding.h"

namespace tael::serving {

// Runs several requests as one call to an engine. One thread at a time.
class BatchRunner {
 public:
  BatchRunner(std::shared_ptr<const Engine> engine, int threads, const Binding& binding);

  // Takes bound requests, and gives each its outputs or its own failure, and its times. Returns
  // false if the call as a whole failed, so that its time says nothing of the model's cost.
  bool run(std::span<Ticket* const> requests, TimePoint now);

 private:
  void run_together(std::span<Ticket* const> requests, TimePoint now);
  std::span<const TensorView> gather(std::span<Ticket* const> requests);
  void hand_out(const Results& results, int64_t first_row, bool alone, Request& request) const;

  Runner runner_;
  const Binding& binding_;
  std::vector<int64_t> symbols_;
  std::vector<Buffer> staging_;
  std::vector<TensorView> inputs_;
};

}  // namespace tael::serving
