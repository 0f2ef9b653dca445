#pragma once

#include <cstdint>
#include <span>

#include "backends/cpu/isa.h"

// Most terms of a formula cost less than storing their result and loading it again. A chain runs
// such float32 terms on an accumulator of several vectors, which stays in registers throughout.

namespace tael::cpu {

struct ChainStep {
  // With the bits of ops/scalar_math.h. `x` is the accumulator; a, b and c are the operands.
  enum class Op : uint8_t {
    Load,
    Store,  // a = x
    Add,
    Subtract,
    SubtractFrom,
    Multiply,
    Divide,
    DivideInto,
    Minimum,
    Maximum,
    AtMost,  // Minimum and Maximum, where a is a constant, and neither a zero nor NaN.
    AtLeast,
    Relu,
    Negate,
    Abs,
    Round,
    Sqrt,
    KeepIfLess,    // x = a < b ? x : c
    KeepIfAtMost,  // x = a <= b ? x : c

    // These do the work of common runs of the steps above. But for the first, their operands must
    // be constants, of which they read one element.
    MultiplyAdd,  // x * a + b, rounded twice
    AddConstant,
    MultiplyByConstant,
    ShiftAndScale,  // (x - a) * b
    RoundQuotient,  // round(x / a) + b
    Between,        // AtLeast a, then AtMost b
    ReluAtMost,
  };

  Op op;
  const float* operands[3];
};

// Runs the steps for each of `count` elements. It may compute some twice, so no step may store to
// memory that an earlier one read.
using RunChain = void (*)(std::span<const ChainStep> steps, int64_t count);
// Null for plain C++.
RunChain chain_runner(Isa isa);

}  // namespace tael::cpu
