#pragma once

#include <functional>
#include <memory>
#include <span>

#include "base/function_ref.h"
#include "engine/engine.h"

namespace tael::decision {

// A large model that concurrent decisions run together, in batches. A server provides it. A row's
// result never depends on its batch, so a decision that runs the model alone gets the same bits.
// Safe to share among threads.
class SharedModel {
 public:
  struct Counts {
    uint64_t rows = 0;
    uint64_t batches = 0;
    uint64_t values_out_of_range = 0;
  };

  virtual ~SharedModel() = default;

  // Waits for the row's batch, and hands its outputs to `take`. False if the model refused the row,
  // which running it alone explains. Throws Unavailable if the device has failed.
  virtual bool run(std::span<const TensorView> inputs,
                   FunctionRef<void(std::span<const TensorView> outputs)> take) = 0;

  virtual Counts counts() const = 0;
};

// Gives null for an engine that is better run by each decision alone.
using ShareModel = std::function<std::shared_ptr<SharedModel>(std::shared_ptr<const Engine>)>;

}  // namespace tael::decision
