#pragma once

#include <array>
#include <span>
#include <vector>

#include "backends/cpu/isa.h"
#include "base/buffer.h"
#include "ops/scalar_loop.h"

namespace tael::cpu {

// Runs a formula term by term over a chunk of elements that is small enough to stay in the L1
// cache.
class FormulaRunner {
 public:
  static constexpr int64_t kChunk = 512;
  static constexpr int64_t kSlotBytes = kChunk * sizeof(double);

  FormulaRunner(const Formula& formula, Isa isa);

  int64_t step_count() const { return std::ssize(instructions_); }
  int64_t scratch_bytes() const { return slot_count_ * kSlotBytes; }

  // Each input has `count` contiguous elements, at most kChunk, and none overlaps `out`.
  void run(const void* const* inputs, void* out, int64_t count, std::byte* scratch) const;

 private:
  struct Operand {
    enum class Source : uint8_t { Input, Constant, Slot };

    Source source = Source::Slot;
    int64_t index = 0;
  };
  struct Instruction {
    ScalarLoop loop = nullptr;
    int arity = 0;
    std::array<Operand, 3> args;
    int64_t slot = 0;
  };

  const void* address(const Operand& operand, const void* const* inputs, std::byte* scratch) const;

  std::vector<Instruction> instructions_;
  std::vector<Buffer> constants_;  // Each repeated kChunk times.
  int64_t slot_count_ = 0;
  Operand result_;  // Where there are no instructions.
  size_t result_size_;
};

}  // namespace tael::cpu
