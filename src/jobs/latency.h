#pragma once

#include <cstdint>
#include <span>

#include "base/clock.h"
#include "engine/runner.h"
#include "explain/explainer.h"

namespace tael {

// The rows that a measurement goes round, in the memory that the device reads fastest.
class RowPool {
 public:
  // Takes the engine's inputs with any number of rows, and repeats them if they are too few.
  RowPool(const Engine& engine, std::span<const Tensor> inputs, int64_t batch);

  // The inputs of the next call.
  std::span<const TensorView> next();

 private:
  struct Ring {
    Tensor source;  // Owns the characters of strings.
    Buffer memory;
    size_t call_bytes = 0;
    size_t offset = 0;
  };

  std::vector<Ring> rings_;
  std::vector<TensorView> views_;
};

struct Pace {
  double seconds = 1;
  Duration interval{};  // The least from one call's start to the next.
};

struct Latency {
  int64_t calls = 0;
  double mean_us = 0;
  double p50_us = 0;
  double p99_us = 0;
  double p999_us = 0;
};

// Warms the runner up, then times single calls for `seconds`. Throws if a row fails.
Latency measure_latency(Runner& runner, RowPool& rows, const Pace& pace);

// The same for calls that explain `batch` rows.
Latency measure_latency(ExplainRunner& runner, int64_t batch, RowPool& rows, const Pace& pace);

}  // namespace tael
