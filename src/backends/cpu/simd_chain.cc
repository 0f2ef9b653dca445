// Highway compiles this file once for each instruction set.

#include "backends/cpu/simd_chain.h"

#include <algorithm>

#include "backends/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_chain.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

#if TAEL_HAS_VECTORS
// There must be at least one whole block. The last overlaps the one before it.
template <int kVectors, class D>
HWY_NOINLINE void run_blocks(D d, std::span<const ChainStep> steps, int64_t count) {
  using V = hn::Vec<D>;
  constexpr auto kWidth = static_cast<int64_t>(hn::MaxLanes(D()));
  const auto relu = [&](V v) HWY_ATTR { return hn::IfThenZeroElse(hn::Le(v, hn::Zero(d)), v); };
  V x[kVectors];
  // Every loop over the accumulator is unrolled, or it would live in memory.
#pragma GCC unroll 8
  for (int i = 0; i < kVectors; ++i) x[i] = hn::Zero(d);
  for (int64_t next = 0; next < count; next += kVectors * kWidth) {
    const int64_t at = std::min(next, count - kVectors * kWidth);
    for (const ChainStep& step : steps) {
      const auto constant = [&](int n) HWY_ATTR { return hn::Set(d, *step.operands[n]); };
// In `value`, v is one vector of the accumulator, and operand(n) the same of an operand.
#define TAEL_STEP(name, value)                                    \
  case ChainStep::Op::name:                                       \
    _Pragma("GCC unroll 8") for (int i = 0; i < kVectors; ++i) {  \
      [[maybe_unused]] const auto operand = [&](int n) HWY_ATTR { \
        return hn::LoadU(d, step.operands[n] + at + i * kWidth);  \
      };                                                          \
      [[maybe_unused]] const V v = x[i];                          \
      x[i] = value;                                               \
    }                                                             \
    break
      switch (step.op) {
        TAEL_STEP(Load, operand(0));
        TAEL_STEP(Add, hn::Add(v, operand(0)));
        TAEL_STEP(Subtract, hn::Sub(v, operand(0)));
        TAEL_STEP(SubtractFrom, hn::Sub(operand(0), v));
        TAEL_STEP(Multiply, hn::Mul(v, operand(0)));
        TAEL_STEP(Divide, hn::Div(v, operand(0)));
        TAEL_STEP(DivideInto, hn::Div(operand(0), v));
        TAEL_STEP(Minimum, minimum(v, operand(0)));
        TAEL_STEP(Maximum, maximum(v, operand(0)));
        TAEL_STEP(AtMost, lesser(constant(0), v));
        TAEL_STEP(AtLeast, greater(constant(0), v));
        TAEL_STEP(Relu, relu(v));
        TAEL_STEP(Negate, hn::Neg(v));
        TAEL_STEP(Abs, hn::Abs(v));
        TAEL_STEP(Round, hn::Round(v));
        TAEL_STEP(Sqrt, hn::Sqrt(v));
        TAEL_STEP(KeepIfLess, hn::IfThenElse(hn::Lt(operand(0), operand(1)), v, operand(2)));
        TAEL_STEP(KeepIfAtMost, hn::IfThenElse(hn::Le(operand(0), operand(1)), v, operand(2)));
        TAEL_STEP(MultiplyAdd, hn::Add(hn::Mul(v, operand(0)), operand(1)));
        TAEL_STEP(AddConstant, hn::Add(v, constant(0)));
        TAEL_STEP(MultiplyByConstant, hn::Mul(v, constant(0)));
        TAEL_STEP(ShiftAndScale, hn::Mul(hn::Sub(v, constant(0)), constant(1)));
        TAEL_STEP(RoundQuotient, hn::Add(hn::Round(hn::Div(v, constant(0))), constant(1)));
        TAEL_STEP(Between, lesser(constant(1), greater(constant(0), v)));
        TAEL_STEP(ReluAtMost, lesser(constant(0), relu(v)));
        case ChainStep::Op::Store: {
          float* to = const_cast<float*>(step.operands[0]) + at;
#pragma GCC unroll 8
          for (int i = 0; i < kVectors; ++i) hn::StoreU(x[i], d, to + i * kWidth);
          break;
        }
        default: __builtin_unreachable();
      }
#undef TAEL_STEP
    }
  }
}

void run_chain(std::span<const ChainStep> steps, int64_t count) {
  if (count >= 8 * kLanes) return run_blocks<8>(kFloats, steps, count);
  if (count >= 4 * kLanes) return run_blocks<4>(kFloats, steps, count);
  if (count >= kLanes) return run_blocks<1>(kFloats, steps, count);
  if (count >= 4) return run_blocks<1>(hn::CappedTag<float, 4>(), steps, count);
  run_blocks<1>(hn::CappedTag<float, 1>(), steps, count);
}
#else
constexpr RunChain run_chain = nullptr;
#endif

}  // namespace

const RunChain kRunChain = run_chain;

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

RunChain chain_runner(Isa isa) { return *TAEL_FOR_ISA(isa, kRunChain); }

}  // namespace tael::cpu
#endif
