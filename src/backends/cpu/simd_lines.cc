// Plain loops over ops/scalar_math.h, which the compiler vectorises. Highway compiles this file
// once for each instruction set.

#include "backends/cpu/simd_lines.h"

#include "backends/cpu/simd_targets.h"
#include "ops/scalar_table.h"
#include "ops/sums.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_lines.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

template <auto function>
struct VectorLoop {
  static void run(void* out, const void* const* args, int64_t count) {
    loop_over<function>(function, out, args, count);
  }
};

// Each type here costs compile time for every instruction set, so only the busy ones are.
ScalarLoop find_loop([[maybe_unused]] ScalarOp op, [[maybe_unused]] DType operand,
                     [[maybe_unused]] DType result) {
#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
  if (op == ScalarOp::Cast && result == DType::F32) {
    if (operand == DType::F64) return VectorLoop<math::cast<float, double>>::run;
    if (operand == DType::I64) return VectorLoop<math::cast<float, int64_t>>::run;
    if (operand == DType::Bool) return VectorLoop<math::cast<float, bool>>::run;
    if (operand == DType::I8) return VectorLoop<math::cast<float, int8_t>>::run;
    if (operand == DType::U8) return VectorLoop<math::cast<float, uint8_t>>::run;
    if (operand == DType::F16) return VectorLoop<math::cast<float, math::Float16>>::run;
    if (operand == DType::BF16) return VectorLoop<math::cast<float, math::BFloat16>>::run;
  }
  if (operand == DType::F32) return select_loop<VectorLoop, float>(op);
  if (operand == DType::F64) return select_loop<VectorLoop, double>(op);
#endif
  return nullptr;
}

// The order of interleaved_sum, for any way of combining.
template <auto combine, class Element>
HWY_INLINE float fold_interleaved(float start, int64_t count, Element element) {
  float partial[kPartialSums];
  for (float& each : partial) each = start;
  int64_t done = 0;
  for (; done + kPartialSums <= count; done += kPartialSums) {
#pragma GCC unroll 1
    for (int i = 0; i < kPartialSums; ++i) partial[i] = combine(partial[i], element(done + i));
  }
  for (int64_t i = 0; i < count - done; ++i) partial[i] = combine(partial[i], element(done + i));
  for (int half = kPartialSums / 2; half > 0; half /= 2) {
    for (int i = 0; i < half; ++i) partial[i] = combine(partial[i], partial[i + half]);
  }
  return partial[0];
}

float sum(const float* x, int64_t count) {
  return fold_interleaved<math::add<float>>(0, count, [&](int64_t i) HWY_ATTR { return x[i]; });
}

// Adds line(0), line(1), ... to the totals from column `first` on, kColumns at a time in registers,
// and leaves the rest to a narrower pass.
template <int kColumns, class Line>
HWY_INLINE void add_columns(Line line, int64_t count, int64_t width, float* totals, bool from_zero,
                            int64_t first = 0) {
  for (; first + kColumns <= width; first += kColumns) {
    float sums[kColumns] = {};
    for (int i = 0; !from_zero && i < kColumns; ++i) sums[i] = totals[first + i];
    for (int64_t index = 0; index < count; ++index) {
      const auto x = line(index);
#pragma GCC unroll 4
      for (int i = 0; i < kColumns; ++i) sums[i] += x[first + i];
    }
    for (int i = 0; i < kColumns; ++i) totals[first + i] = sums[i];
  }
  if constexpr (kColumns > 1)
    add_columns<kColumns / 4>(line, count, width, totals, from_zero, first);
}

void sum_lines(const float* x, int64_t lines, int64_t width, float* totals) {
  add_columns<64>([&](int64_t index) { return x + index * width; }, lines, width, totals, true);
}

struct WeightedLine {
  const float* x;
  float factor;

  HWY_INLINE float operator[](int64_t i) const { return x[i] * factor; }
};

void sum_weighted_lines(const float* x, const float* factors, int64_t lines, int64_t width,
                        float* totals) {
  add_columns<64>([&](int64_t index) { return WeightedLine{x + index * width, factors[index]}; },
                  lines, width, totals, true);
}

void add_lines(const float* const* lines, int64_t count, int64_t width, float* totals) {
  add_columns<64>([&](int64_t index) { return lines[index]; }, count, width, totals, false);
}

void softmax(const float* x, float* y, int64_t count) {
  const float largest = fold_interleaved<math::maximum<float>>(
      -math::infinity<float>(), count, [&](int64_t i) HWY_ATTR { return x[i]; });
#pragma GCC ivdep
  for (int64_t i = 0; i < count; ++i) y[i] = math::exp(x[i] - largest);
  const float total = sum(y, count);
  for (int64_t i = 0; i < count; ++i) y[i] /= total;
}

void layer_norm(const float* x, float* __restrict y, int64_t count, const float* scale,
                const float* shift, float epsilon) {
  const float mean = sum(x, count) / static_cast<float>(count);
  const float squares = fold_interleaved<math::add<float>>(
      0, count, [&](int64_t i) HWY_ATTR { return (x[i] - mean) * (x[i] - mean); });
  const float factor = 1 / math::sqrt(squares / static_cast<float>(count) + epsilon);
  for (int64_t i = 0; i < count; ++i) y[i] = (x[i] - mean) * factor * scale[i] + shift[i];
}

// Scores of -infinity pad the line to whole vectors. Their weights are +0, which change no sum.
void attention_weights(float* __restrict scores, int64_t count, float scale, const float* biases) {
  const int padded = static_cast<int>((count + 15) & ~15);
  for (int i = 0; i < padded; ++i)
    scores[i] = math::select(i < static_cast<int>(count), scores[i] * scale + biases[i],
                             -math::infinity<float>());
  softmax(scores, scores, padded);
}

// Each function has a loop of its own, so that the processor overlaps many of their long chains.
void lstm_cell(const float* projected, float* __restrict gates, float* __restrict cell,
               float* __restrict hidden, int64_t width) {
  for (int64_t i = 0; i < 3 * width; ++i) gates[i] = math::sigmoid(projected[i] + gates[i]);
  for (int64_t i = 0; i < width; ++i) {
    cell[i] = gates[2 * width + i] * cell[i] +
              gates[i] * math::tanh(projected[3 * width + i] + gates[3 * width + i]);
  }
  for (int64_t i = 0; i < width; ++i) hidden[i] = gates[width + i] * math::tanh(cell[i]);
}

void gru_cell(const float* projected, float* __restrict gates, const float* bias,
              float* __restrict hidden, int64_t width) {
  for (int64_t i = 0; i < 2 * width; ++i) gates[i] = math::sigmoid(projected[i] + gates[i]);
  for (int64_t i = 0; i < width; ++i) {
    const float candidate =
        math::tanh(projected[2 * width + i] + gates[width + i] * (gates[2 * width + i] + bias[i]));
    hidden[i] = (1 - gates[i]) * candidate + gates[i] * hidden[i];
  }
}

void round_to_half(const float* x, float* __restrict y, int64_t count, DType half) {
  if (half == DType::F16) {
    for (int64_t i = 0; i < count; ++i) y[i] = math::widen(math::narrow_to_float16(x[i]));
  } else {
    for (int64_t i = 0; i < count; ++i) y[i] = math::widen(math::narrow_to_bfloat16(x[i]));
  }
}

}  // namespace

const LineOps kLineOps{find_loop, sum,      sum_lines,    sum_weighted_lines,
                       add_lines, softmax,  layer_norm,   attention_weights,
                       lstm_cell, gru_cell, round_to_half};

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

const LineOps& line_ops(Isa isa) { return *TAEL_FOR_ISA(isa, kLineOps); }

}  // namespace tael::cpu
#endif
