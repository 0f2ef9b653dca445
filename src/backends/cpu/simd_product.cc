// The inner loops of every matrix product. Highway compiles this file once for each instruction
// set.

#include "backends/cpu/simd_product.h"

#include <algorithm>

#include "backends/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

constexpr int kTileRows = 6;

constexpr int kLeastTallRows = 4;                     // From here on, a tile is one strip wide.
constexpr int kSumRegisters = kLanes == 8 ? 12 : 24;  // AVX2 has 16 registers, and the others 32.

// Weights to fetch toward the cache while a tile is computed: `step` bytes further at each k.
struct Prefetch {
  const char* next = nullptr;
  int64_t step = 0;
};

// Hides where a pointer came from. The compiler would otherwise work out the address of each of a
// tile's totals beforehand, and spill them all.
template <class T>
HWY_INLINE T* opaque(T* pointer) {
  asm volatile("" : "+r"(pointer));
  return pointer;
}

HWY_INLINE int64_t column_at(int64_t column, int64_t strip_stride) {
  return kLanes == 16 ? column : column / kPanelStep * strip_stride + column % kPanelStep;
}

// The sums of one run, in registers.
template <int kRows, int kVectors>
struct Tile {
  Vector sums[kRows][kVectors];

  template <class Visit>
  HWY_INLINE void for_each(Visit visit) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 16
      for (int v = 0; v < kVectors; ++v) visit(sums[r][v], r, v * kLanes);
    }
  }

  // visit(sum, place), for the places of a matrix.
  template <class T, class Visit>
  HWY_INLINE void for_each_at(T* line, int64_t stride, Visit visit) {
    line = opaque(line);
    for_each([&](Vector& sum, int, int c) HWY_ATTR {
      visit(sum, line + c);
      if (c == (kVectors - 1) * kLanes) line += stride;
    });
  }

  HWY_INLINE Tile() {
    for_each([](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(kFloats); });
  }
  // x(r) is row r's factor.
  template <class Factor>
  HWY_INLINE void step(Factor x, const float* w, int64_t strip_stride) {
    for_each([&](Vector& sum, int r, int c) HWY_ATTR {
      sum = fused(hn::Set(kFloats, x(r)), hn::LoadU(kFloats, w + column_at(c, strip_stride)), sum);
    });
  }
  HWY_INLINE void add(const float* from, int64_t stride) {
    for_each_at(from, stride, [](Vector& sum, const float* at) HWY_ATTR {
      sum = hn::Add(hn::LoadU(kFloats, at), sum);
    });
  }
  HWY_INLINE void relu() {
    for_each([](Vector& sum, int, int)
                 HWY_ATTR { sum = hn::IfThenZeroElse(hn::Le(sum, hn::Zero(kFloats)), sum); });
  }
  HWY_INLINE void store(float* to, int64_t stride) {
    for_each_at(to, stride, [](Vector& sum, float* at) HWY_ATTR { hn::StoreU(sum, kFloats, at); });
  }
};

// Keeps a run's sums for kRows x kVectors in registers, and the totals in p.sums.
template <bool kWindows, int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& p, int64_t row, int64_t column,
                                Prefetch prefetch) {
  const int64_t w_stride = p.w_stride;
  const int64_t strip_stride = p.strip_stride;
  const float* w = p.w + column_at(column, strip_stride);
  float* const totals = p.sums + row * p.sums_stride + column;
  const float* x[kRows];
  for (int r = 0; r < kRows; ++r)
    x[r] = opaque(p.x + (kWindows ? p.windows->rows[row + r] : (row + r) * p.x_stride));
  const int64_t* segment = kWindows ? p.windows->segments : nullptr;
  int64_t at = kWindows ? *segment + p.windows->skipped : 0;
  int64_t left_in_segment = kWindows ? p.windows->length - p.windows->skipped : 0;

  int64_t done = 0;
  do {
    Tile<kRows, kVectors> tile;
    const auto take = [&](int64_t count) HWY_ATTR {
      for (const int64_t end = at + count; at != end; ++at, w += w_stride) {
        if constexpr (kRows >= kLeastTallRows) {
          __builtin_prefetch(prefetch.next, 0, 2);
          prefetch.next += prefetch.step;
        }
        tile.step([&](int r) HWY_ATTR { return x[r][at]; }, w, strip_stride);
      }
    };
    const int64_t run = std::min(p.run_length, p.depth - done);
    if constexpr (kWindows) {
      for (int64_t left = run; left > 0;) {
        const int64_t count = std::min(left, left_in_segment);
        take(count);
        left -= count;
        left_in_segment -= count;
        if (left_in_segment > 0) continue;
        at = *++segment;
        left_in_segment = p.windows->length;
      }
    } else {
      take(run);
    }

    if (done > 0 || p.resume) tile.add(totals, p.sums_stride);
    done += run;
    if (done == p.depth && p.bias != nullptr) {
      tile.add(p.bias + column, 0);
      if (p.residual != nullptr)
        tile.add(p.residual + row * p.residual_stride + column, p.residual_stride);
      if (p.relu) tile.relu();
    }
    tile.store(totals, p.sums_stride);
  } while (done < p.depth);
}

// Covers the panel's width, from `column` on, with the widest tiles that fit.
template <bool kWindows, int kRows, int kVectors>
void multiply_columns(const PanelProduct& p, int64_t row, int64_t column, int64_t end,
                      Prefetch prefetch) {
  for (; column + kVectors * kLanes <= end; column += kVectors * kLanes)
    multiply_tile<kWindows, kRows, kVectors>(p, row, column, prefetch);
  constexpr int kNarrower = kVectors - kPanelStep / kLanes;
  if constexpr (kNarrower > 0)
    multiply_columns<kWindows, kRows, kNarrower>(p, row, column, end, prefetch);
}

template <bool kWindows, int kRows>
void multiply_rows(const PanelProduct& p, int64_t row, int64_t column, int64_t end,
                   Prefetch prefetch = {}) {
  constexpr int kStep = kPanelStep / kLanes;
  constexpr int kVectors =
      kLanes == 1 ? 2 : std::min<int>(kSumRegisters / kRows / kStep * kStep, kPanelWidth / kLanes);
  multiply_columns<kWindows, kRows, kVectors>(p, row, column, end, prefetch);
}

template <bool kWindows>
void multiply_all(const PanelProduct& p) {
  if (p.rows == 1) return multiply_rows<kWindows, 1>(p, 0, 0, p.width);
  if (p.rows == 2) return multiply_rows<kWindows, 2>(p, 0, 0, p.width);
  if (p.rows == 3) return multiply_rows<kWindows, 3>(p, 0, 0, p.width);
  if (p.rows == 0) return;

  // The rows are shared evenly, since a tile of one or two would wait on its few sums.
  const int64_t tiles = (p.rows + kTileRows - 1) / kTileRows;
  const int64_t least = p.rows / tiles;
  const int64_t taller = p.rows % tiles;
  // The tiles share out fetching as many bytes as these weights have, from just behind them.
  constexpr int64_t kStrip = kLanes == 16 ? kPanelWidth : kPanelStep;
  Prefetch prefetch{reinterpret_cast<const char*>(p.w)};
  if (p.fetch_ahead) {
    prefetch.next += p.depth * p.width * sizeof(float);
    prefetch.step = std::min<int64_t>(64, (std::min(p.width, kStrip) * 4 + tiles - 1) / tiles);
  }
  for (int64_t column = 0; column < p.width; column += kStrip) {
    for (int64_t tile = 0, row = 0; tile < tiles; ++tile) {
      const int64_t rows = least + (tile < taller ? 1 : 0);
      const int64_t end = std::min(column + kStrip, p.width);
      if (rows == 6) multiply_rows<kWindows, 6>(p, row, column, end, prefetch);
      if (rows == 5) multiply_rows<kWindows, 5>(p, row, column, end, prefetch);
      if (rows == 4) multiply_rows<kWindows, 4>(p, row, column, end, prefetch);
      if (rows == 3) multiply_rows<kWindows, 3>(p, row, column, end, prefetch);
      row += rows;
      prefetch.next += prefetch.step * p.depth;
    }
  }
}

}  // namespace

void multiply_panel(const PanelProduct& p) {
  p.windows != nullptr ? multiply_all<true>(p) : multiply_all<false>(p);
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

MultiplyPanel panel_multiplier(Isa isa) { return TAEL_FOR_ISA(isa, multiply_panel); }

}  // namespace tael::cpu
#endif
