#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "serving/placement.h"
#include "serving/request.h"

namespace tael::serving {

int64_t weight_bytes(const Engine& engine);

// Holds a model to a number of bytes: its weights on each device, and each worker's scratch memory,
// inputs and outputs. What the weights leave is shared equally among the workers.
class MemoryLimit {
 public:
  // Throws Unavailable if not even one row fits.
  MemoryLimit(std::optional<int64_t> limit, const std::vector<WorkerPlan>& workers);

  // The most work that a merged batch may have.
  int64_t most_work() const { return most_work_; }

  // Throws InvalidArgument for a bound request that is too large even alone.
  void check(const Request& request) const;

 private:
  int64_t working_bytes(Symbols symbols) const;

  std::shared_ptr<const Engine> engine_;  // Null where there is no limit.
  int64_t allowance_ = 0;                 // For each worker.
  int64_t most_work_ = INT64_MAX;
};

}  // namespace tael::serving
