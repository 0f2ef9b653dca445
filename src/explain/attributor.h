#pragma once

#include <cstdint>
#include <memory>
#include <span>

#include "tael/tensor.h"

namespace tael {

// One method of attribution, made ready for one model. Safe to share among threads.
class Attributor {
 public:
  // What one caller needs. It must not outlive the attributor.
  class Context {
   public:
    virtual ~Context() = default;

    // Takes inputs of one row. `result` is as ExplainRunner::explain gives it, and zero on entry.
    // Returns false if the model fails the row.
    virtual bool explain(std::span<const TensorView> row, std::span<double> result) = 0;
  };

  virtual ~Attributor() = default;
  virtual std::unique_ptr<Context> make_context() const = 0;
};

}  // namespace tael
