// Plain loops over ops/scalar_math.h, which the compiler vectorises. Highway compiles this file
// once for each instruction set.

#include "backends/cpu/simd_lines.h"

#include <algorithm>

#include "backends/cpu/simd_targets.h"
#include "ops/scalar_table.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_lines.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
#include "backends/cpu/simd_math-inl.h"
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

template <class Function, auto function>
void run_vector_form(void* out, const void* const* args, int64_t count) {
  if (count < kLanes) return VectorLoop<function>::run(out, args, count);
  apply_to_line<Function>(static_cast<const float*>(args[0]), static_cast<float*>(out), count);
}

// Each type here costs compile time for every instruction set, so only the busy ones are.
ScalarLoop find_loop([[maybe_unused]] ScalarOp op, [[maybe_unused]] DType operand,
                     [[maybe_unused]] DType result) {
#if TAEL_HAS_VECTORS
  if (op == ScalarOp::Sigmoid && operand == DType::F32)
    return run_vector_form<VectorSigmoid, math::sigmoid<float>>;
  if (op == ScalarOp::Erf && operand == DType::F32)
    return run_vector_form<VectorErf, math::erf<float>>;
  if (op == ScalarOp::Cast && result == DType::F32) {
    if (operand == DType::F64) return VectorLoop<math::cast<float, double>>::run;
    if (operand == DType::I64) return VectorLoop<math::cast<float, int64_t>>::run;
    if (operand == DType::I32) return VectorLoop<math::cast<float, int32_t>>::run;
    if (operand == DType::Bool) return VectorLoop<math::cast<float, bool>>::run;
    if (operand == DType::I8) return VectorLoop<math::cast<float, int8_t>>::run;
    if (operand == DType::U8) return VectorLoop<math::cast<float, uint8_t>>::run;
    if (operand == DType::F16) return VectorLoop<math::cast<float, math::Float16>>::run;
    if (operand == DType::BF16) return VectorLoop<math::cast<float, math::BFloat16>>::run;
  }
  if (op == ScalarOp::Cast && operand == DType::F32) {
    if (result == DType::I8) return VectorLoop<math::cast<int8_t, float>>::run;
    if (result == DType::U8) return VectorLoop<math::cast<uint8_t, float>>::run;
    if (result == DType::I32) return VectorLoop<math::cast<int32_t, float>>::run;
    if (result == DType::Bool) return VectorLoop<math::cast<bool, float>>::run;
    if (result == DType::F64) return VectorLoop<math::cast<double, float>>::run;
    if (result == DType::F16) return VectorLoop<math::cast<math::Float16, float>>::run;
    if (result == DType::BF16) return VectorLoop<math::cast<math::BFloat16, float>>::run;
  }
  if (op == ScalarOp::Cast && operand == DType::I64) {
    if (result == DType::Bool) return VectorLoop<math::cast<bool, int64_t>>::run;
    if (result == DType::I32) return VectorLoop<math::cast<int32_t, int64_t>>::run;
  }
  if (op == ScalarOp::Cast && operand == DType::Bool) {
    if (result == DType::I32) return VectorLoop<math::cast<int32_t, bool>>::run;
    if (result == DType::I64) return VectorLoop<math::cast<int64_t, bool>>::run;
  }
  if (op == ScalarOp::Cast && operand == DType::I32 && result == DType::I64)
    return VectorLoop<math::cast<int64_t, int32_t>>::run;
  if (operand == DType::I64) return select_loop<VectorLoop, int64_t>(op);
  if (operand == DType::Bool) return select_loop<VectorLoop, bool>(op);
  if (operand == DType::F32) return select_loop<VectorLoop, float>(op);
  if (operand == DType::F64) return select_loop<VectorLoop, double>(op);
#endif
  return nullptr;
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

// Takes the columns from `first` on, kColumns at a time in registers, as add_columns does.
template <int kColumns>
HWY_INLINE void multiply_double_columns(const DoubleProduct& p, int64_t first = 0) {
  for (; first + kColumns <= p.columns; first += kColumns) {
    for (int64_t row = 0; row < p.rows; ++row) {
      double* totals = p.sums + row * p.columns + first;
      for (int64_t start = 0; start == 0 || start < p.depth; start += p.run_length) {
        double sums[kColumns] = {};
        for (int64_t k = start; k < std::min(start + p.run_length, p.depth); ++k) {
          const double factor = p.x[row * p.depth + k];
          const double* line = p.w + k * p.columns + first;
#pragma GCC unroll 8
          for (int i = 0; i < kColumns; ++i) sums[i] = math::fma(factor, line[i], sums[i]);
        }
        for (int i = 0; i < kColumns; ++i) totals[i] = start == 0 ? sums[i] : totals[i] + sums[i];
      }
    }
  }
  if constexpr (kColumns > 1) multiply_double_columns<kColumns / 2>(p, first);
}

void multiply_doubles(const DoubleProduct& product) { multiply_double_columns<32>(product); }

// out[i] = value(i), which may read out[i]. The odd elements at the end are computed as part of a
// last whole vector, since singly they would take as long as all the others.
template <class Value>
HWY_INLINE void fill_line(float* out, int64_t count, Value value) {
  constexpr int64_t kWhole = HWY_LANES(float);
  const int64_t odd = count > kWhole ? count % kWhole : 0;
  float last[kWhole];
  if (odd > 0) {
#pragma GCC unroll 1
    for (int64_t i = 0; i < kWhole; ++i) last[i] = value(count - kWhole + i);
  }
#pragma GCC ivdep
  for (int64_t i = 0; i < count - odd; ++i) out[i] = value(i);
  if (odd > 0) {
    for (int64_t i = 0; i < kWhole; ++i) out[count - kWhole + i] = last[i];
  }
}

// Sets the first `count` gates of each row to 1 / sigmoid(projected + gate), which is 1 + exp(-x).
// That has the bits of math::sigmoid's own divisor in fewer steps: beside the 1, the exponential
// need not reach the denormals.
HWY_INLINE void sigmoid_divisors(std::span<const CellRow> rows, int64_t count) {
  for (const CellRow row : rows) {
    fill_line(row.gates, count, [=](int64_t i) HWY_ATTR {
      const float x = row.projected[i] + row.gates[i];
      return x > 80 ? -80 : x < -89 ? 89 : -x;
    });
  }
  for (const CellRow row : rows) {
    fill_line(row.gates, count, [=](int64_t i) HWY_ATTR {
      const math::Exponential<float> e = math::exponential(row.gates[i]);
      return math::fma(math::fma(e.excess, 2.0F, 2.0F), math::power_of_two<float>(e.twos - 1),
                       1.0F);
    });
  }
}

// Each stage goes through all the rows, so that the processor overlaps many of its long chains.
void lstm_cell(std::span<const CellRow> rows, int64_t width) {
  for (const CellRow row : rows) {
    fill_line(row.gates + 3 * width, width, [=](int64_t i) HWY_ATTR {
      return math::tanh(row.projected[3 * width + i] + row.gates[3 * width + i]);
    });
  }
  sigmoid_divisors(rows, 3 * width);
  for (const CellRow row : rows) {
    fill_line(row.cell, width, [=](int64_t i) HWY_ATTR {
      return 1 / row.gates[2 * width + i] * row.cell[i] +
             1 / row.gates[i] * row.gates[3 * width + i];
    });
  }
  for (const CellRow row : rows) {
    fill_line(row.hidden, width, [=](int64_t i) HWY_ATTR {
      return 1 / row.gates[width + i] * math::tanh(row.cell[i]);
    });
  }
}

void gru_cell(std::span<const CellRow> rows, const float* bias, int64_t width) {
  sigmoid_divisors(rows, 2 * width);
  for (const CellRow row : rows) {
    fill_line(row.hidden, width, [=](int64_t i) HWY_ATTR {
      const float update = 1 / row.gates[i];
      const float reset = 1 / row.gates[width + i];
      const float candidate =
          math::tanh(row.projected[2 * width + i] + reset * (row.gates[2 * width + i] + bias[i]));
      return (1 - update) * candidate + update * row.hidden[i];
    });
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

const LineOps kLineOps{find_loop, sum_weighted_lines, add_lines,    multiply_doubles,
                       lstm_cell, gru_cell,           round_to_half};

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

const LineOps& line_ops(Isa isa) { return *TAEL_FOR_ISA(isa, kLineOps); }

}  // namespace tael::cpu
#endif
