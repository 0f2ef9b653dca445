// Highway compiles this file once for each instruction set.

#include "backends/cpu/simd_peaks.h"

#include <algorithm>
#include <cstring>

#include "backends/cpu/simd_targets.h"
#include "base/clock.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_peaks.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<float> kFloats;
using Floats = hn::Vec<decltype(kFloats)>;

// Enough independent sums to keep the units busy, and few enough for AVX2's registers.
constexpr int kChains = 12;

// Each loop leaves a result here, so that the compiler keeps it.
void keep(const Floats (&sums)[kChains], float* result) {
  for (const Floats& sum : sums) *result += hn::GetLane(sum);
}

}  // namespace

// Returns the operations that it did.
double multiply_and_add(const float* values, int64_t steps, float* result) {
  const Floats factor = hn::Load(kFloats, values);
  Floats sums[kChains];
  for (int i = 0; i < kChains; ++i) sums[i] = hn::Set(kFloats, values[i]);
  for (int64_t step = 0; step < steps; ++step) {
#pragma GCC unroll 12
    for (Floats& sum : sums) sum = hn::MulAdd(sum, factor, factor);
  }
  keep(sums, result);
  return 2.0 * static_cast<double>(steps * kChains * hn::Lanes(kFloats));
}

// Returns the bytes that it read.
double read_values(const float* values, int64_t count, int64_t passes, float* result) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(kFloats));
  const int64_t end = count - count % (kChains * lanes);
  Floats sums[kChains];
  for (Floats& sum : sums) sum = hn::Zero(kFloats);
  for (int64_t pass = 0; pass < passes; ++pass) {
    for (int64_t at = 0; at < end; at += kChains * lanes) {
#pragma GCC unroll 12
      for (int i = 0; i < kChains; ++i) sums[i] += hn::Load(kFloats, values + at + i * lanes);
    }
  }
  keep(sums, result);
  return static_cast<double>(passes * end) * sizeof(float);
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {
namespace {

constexpr int64_t kSmallestReadBytes = 16 << 10;
constexpr int64_t kLargestReadBytes = 64 << 20;
constexpr int64_t kBytesInATry = 4 << 20;
constexpr int64_t kStepsInATry = 50'000;

// The tries are short, so that some get the core to themselves even on a busy machine.
double best_rate(FunctionRef<double()> work) {
  constexpr int kTries = 9;
  double best = 0;
  for (int attempt = 0; attempt < kTries; ++attempt) {
    const TimePoint start = Clock::now();
    const double amount = work();
    best = std::max(best, amount / to_seconds(Clock::now() - start));
  }
  return best;
}

}  // namespace

Peaks measure_peaks(Isa isa) {
  const Buffer memory = Buffer::allocate(kLargestReadBytes);
  std::memset(memory.data(), 0x3C, memory.size());  // A small float.
  const float* values = memory.as<float>();
  float result = 0;

  Peaks peaks;
  const double float32 =
      best_rate([&] { return TAEL_FOR_ISA(isa, multiply_and_add)(values, kStepsInATry, &result); });
  peaks.operations[Arithmetic::Float32] = float32;
  // A dot product takes two halves or four bytes for each sum, and AMX does eight of them in the
  // time of one. Without VNNI, bytes are widened and their sums take two instructions.
  const double tiles = isa.has(Feature::Amx) ? 8 : 1;
  peaks.operations[Arithmetic::Half] = (isa.has(Feature::Bfloat16) ? 2 * tiles : 1) * float32;
  peaks.operations[Arithmetic::Int8] = (isa.has(Feature::Vnni) ? 4 * tiles : 2) * float32;

  for (int64_t bytes = kSmallestReadBytes; bytes <= kLargestReadBytes; bytes *= 4) {
    const int64_t count = bytes / static_cast<int64_t>(sizeof(float));
    const int64_t passes = std::max<int64_t>(kBytesInATry / bytes, 1);
    peaks.read_bytes[bytes] =
        best_rate([&] { return TAEL_FOR_ISA(isa, read_values)(values, count, passes, &result); });
  }
  return peaks;
}

}  // namespace tael::cpu
#endif
