// The inner loops of every matrix product. Highway compiles this file once for each instruction
// set.

#include "backends/cpu/simd_product.h"

#include <algorithm>
#include <cmath>

#include "backends/cpu/simd_targets.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_product.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

namespace hn = hwy::HWY_NAMESPACE;

#if HWY_TARGET == HWY_AVX3 || HWY_TARGET == HWY_AVX2
using Floats = hn::ScalableTag<float>;
HWY_INLINE hn::Vec<Floats> fused(hn::Vec<Floats> a, hn::Vec<Floats> b, hn::Vec<Floats> c) {
  return hn::MulAdd(a, b, c);
}
#else
// Highway's portable MulAdd rounds twice.
using Floats = hn::CappedTag<float, 1>;
HWY_INLINE hn::Vec<Floats> fused(hn::Vec<Floats> a, hn::Vec<Floats> b, hn::Vec<Floats> c) {
  return hn::Set(Floats(), std::fma(hn::GetLane(a), hn::GetLane(b), hn::GetLane(c)));
}
#endif

using Vector = hn::Vec<Floats>;
constexpr Floats kFloats;
constexpr int kLanes = static_cast<int>(hn::MaxLanes(kFloats));
constexpr int kTileRows = 6;
constexpr int kSumRegisters = kLanes == 16 ? 24 : 12;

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

// The sums of one run, in registers.
template <int kRows, int kVectors>
struct Tile {
  Vector sums[kRows][kVectors];

  template <class Visit>
  HWY_INLINE void for_each(Visit visit) {
#pragma GCC unroll 8
    for (int r = 0; r < kRows; ++r) {
#pragma GCC unroll 8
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

  HWY_INLINE void clear() {
    for_each([](Vector& sum, int, int) HWY_ATTR { sum = hn::Zero(kFloats); });
  }
  HWY_INLINE void step(const float* x, int64_t x_stride, const float* w) {
    for_each([&](Vector& sum, int r, int c) HWY_ATTR {
      sum = fused(hn::Set(kFloats, x[r * x_stride]), hn::LoadU(kFloats, w + c), sum);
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
template <int kRows, int kVectors>
HWY_NOINLINE void multiply_tile(const PanelProduct& p, int64_t row, int64_t column,
                                Prefetch prefetch) {
  const int64_t x_stride = p.x_stride;
  const int64_t w_stride = p.w_stride;
  const float* x = p.x + row * x_stride;
  const float* w = p.w + column;
  float* const totals = p.sums + row * p.sums_stride + column;

  int64_t done = 0;
  do {
    Tile<kRows, kVectors> tile;
    tile.clear();
    const int64_t run = std::min(p.run_length, p.depth - done);
    for (const float* end = x + run; x != end; ++x, w += w_stride) {
      if constexpr (kRows == kTileRows) {
        __builtin_prefetch(prefetch.next, 0, 2);
        prefetch.next += prefetch.step;
      }
      tile.step(x, x_stride, w);
    }

    if (done > 0 || p.resume) tile.add(totals, p.sums_stride);
    done += run;
    if (done == p.depth && p.bias != nullptr) {
      tile.add(p.bias + column, 0);
      if (p.relu) tile.relu();
    }
    tile.store(totals, p.sums_stride);
  } while (done < p.depth);
}

// Covers the panel's width, from `column` on, with the widest tiles that fit.
template <int kRows, int kVectors>
void multiply_columns(const PanelProduct& p, int64_t row, int64_t column, Prefetch prefetch) {
  for (; column + kVectors * kLanes <= p.width; column += kVectors * kLanes)
    multiply_tile<kRows, kVectors>(p, row, column, prefetch);
  constexpr int kNarrower = kVectors - kPanelStep / kLanes;
  if constexpr (kNarrower > 0) multiply_columns<kRows, kNarrower>(p, row, column, prefetch);
}

template <int kRows>
void multiply_rows(const PanelProduct& p, int64_t row, Prefetch prefetch = {}) {
  constexpr int kStep = std::min<int>(kPanelStep / kLanes, 2);
  constexpr int kVectors =
      kLanes == 1 ? 2 : std::min<int>(kSumRegisters / kRows / kStep * kStep, kPanelWidth / kLanes);
  multiply_columns<kRows, kVectors>(p, row, 0, prefetch);
}

}  // namespace

void multiply_panel(const PanelProduct& p) {
  // Packed weights lie in the order that they are used, so the tiles share out fetching as many
  // bytes as this panel has from just behind it.
  const int64_t tiles = p.rows / kTileRows;
  const int64_t step = tiles == 0 ? 0 : std::min<int64_t>(64, (p.w_stride * 4 + tiles - 1) / tiles);
  const auto* following = reinterpret_cast<const char*>(p.w + p.depth * p.w_stride);
  for (int64_t tile = 0; tile < tiles; ++tile)
    multiply_rows<kTileRows>(p, tile * kTileRows, {following + tile * step * p.depth, step});

  switch (const int64_t row = tiles * kTileRows; p.rows - row) {
    case 1: return multiply_rows<1>(p, row);
    case 2: return multiply_rows<2>(p, row);
    case 3: return multiply_rows<3>(p, row);
    case 4: return multiply_rows<4>(p, row);
    case 5: return multiply_rows<5>(p, row);
    default: return;
  }
}

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

MultiplyPanel panel_multiplier(Isa isa) { return TAEL_FOR_ISA(isa, multiply_panel); }

}  // namespace tael::cpu
#endif
