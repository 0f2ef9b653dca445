#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/simd_chain.h"
#include "base/buffer.h"
#include "ops/scalar_loop.h"

namespace tael::cpu {

// Runs a formula over a chunk of elements that is small enough to stay in the L1 cache. Cheap
// float32 terms go in chains; each other term is a loop of its own.
class FormulaRunner {
 public:
  static constexpr int64_t kChunk = 1024;
  static constexpr int64_t kSlotBytes = kChunk * sizeof(double);
  // A little over whole pages, so that the same place in two slots is in different sets of the
  // cache.
  static constexpr int64_t kSlotStride = kSlotBytes + 320;

  FormulaRunner(const Formula& formula, Isa isa);

  int64_t scratch_bytes() const { return slot_count_ * kSlotStride; }

  // Each input has `count` contiguous elements, at most kChunk, and none overlaps `out`.
  void run(const void* const* inputs, void* out, int64_t count, std::byte* scratch) const;

 private:
  class Planner;

  static constexpr size_t kLongestChain = 32;

  struct Operand {
    enum class Source : uint8_t { Input, Constant, Slot, Output };

    Source source = Source::Output;
    int64_t index = 0;
  };
  struct Step {
    ChainStep::Op op;
    int arity = 0;
    std::array<Operand, 3> args;
  };
  // A loop, whose arguments are those of its one step, or else a chain.
  struct Pass {
    ScalarLoop loop = nullptr;
    Operand result;
    std::vector<Step> steps;
  };

  RunChain run_chain_;
  std::vector<Pass> passes_;
  std::vector<Buffer> constants_;  // Each repeated kChunk times.
  int64_t slot_count_ = 0;
  Operand result_;  // Where there are no passes.
  size_t result_size_;
};

}  // namespace tael::cpu
