// Ranks a value by comparing it with sixteen pivots at a time and counting those below it.

#include "backends/cpu/forest/rank.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "backends/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/forest/rank.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::forest::HWY_NAMESPACE {
namespace hn = hwy::HWY_NAMESPACE;

template <class X>
HWY_INLINE size_t count_below(const X* pivots, X value) {
  const hn::CappedTag<X, Scale::kFanOut> tag;
  size_t count = 0;
#pragma GCC unroll 4
  for (size_t at = 0; at < Scale::kFanOut; at += hn::Lanes(tag))
    count += hn::CountTrue(tag, hn::Lt(hn::Load(tag, pivots + at), hn::Set(tag, value)));
  return count;
}

template <class X>
HWY_INLINE size_t rank_of(const X* pivots, int levels, X value) {
  size_t rank = count_below(pivots, value);
  for (size_t level_start = 1; levels > 1; --levels) {
    const X* node = pivots + (level_start + rank) * Scale::kFanOut;
    rank = rank * Scale::kFanOut + count_below(node, value);
    level_start = level_start * Scale::kFanOut + 1;
  }
  return rank;
}

// All ones if the value is missing.
template <class X>
HWY_INLINE uint8_t missing_mask(X value, X band) {
  return -static_cast<uint8_t>(!(std::abs(value) > band));
}

// Writes a window's two columns, which are `stride` apart.
HWY_INLINE void put(uint8_t rank, uint8_t missing, Code* codes, size_t stride) {
  codes[0] = static_cast<Code>((rank & ~missing) + kLowestCode);
  codes[stride] = static_cast<Code>((rank | missing) + kLowestCode);
}

HWY_INLINE uint8_t rank_in_window(int32_t rank, int32_t window) {
  return std::clamp(rank - window * Scale::kWindow, 0, Scale::kWindow);
}

template <class X>
void rank_row(const Scales& scales, const X* HWY_RESTRICT x, Code* HWY_RESTRICT codes) {
  const X* all_pivots = scales.pivots.as<X>();
  for (const Scale& scale : scales.scales) {
    const X value = x[scale.feature];
    const X* pivots = all_pivots + scale.first_pivot;
    const uint8_t missing = missing_mask(value, static_cast<X>(scale.missing_band));
    Code* columns = codes + scale.first_column;
    if (scale.levels == 1) {
      put(rank_of(pivots, 1, value), missing, columns, 1);
    } else if (scale.levels == 2) {
      put(rank_of(pivots, 2, value), missing, columns, 1);
    } else {
      // Windows below the rank's own are full, and those above it empty.
      const auto rank = static_cast<int32_t>(rank_of(pivots, scale.levels, value));
      const int32_t own = std::min(rank / Scale::kWindow, scale.windows - 1);
      if (missing) {
        for (int32_t window = 0; window < scale.windows; ++window)
          put(0, missing, columns + 2 * window, 1);
      } else {
        std::memset(columns, kHighestCode, 2 * size_t(own));
        std::memset(columns + 2 * own, kLowestCode, 2 * size_t(scale.windows - own));
        put(rank_in_window(rank, own), missing, columns + 2 * own, 1);
      }
    }
  }
}

template <class X>
void rank_block(const Scales& scales, const X* HWY_RESTRICT x, int rows, Code* HWY_RESTRICT codes) {
  alignas(64) X values[kBlockRows] = {};
  alignas(64) int32_t ranks[kBlockRows] = {};
  alignas(64) uint8_t missing[kBlockRows];
  const int64_t row_stride = scales.feature_count;

  for (const Scale& scale : scales.scales) {
    const X* pivots = scales.pivots.as<X>() + scale.first_pivot;
    const auto rank_all = [&](int levels) HWY_ATTR __attribute__((always_inline)) {
#pragma GCC unroll 4
      for (int row = 0; row < rows; ++row) {
        values[row] = x[row * row_stride + scale.feature];
        ranks[row] = static_cast<int32_t>(rank_of(pivots, levels, values[row]));
      }
    };
    if (scale.levels == 1)
      rank_all(1);
    else if (scale.levels == 2)
      rank_all(2);
    else
      rank_all(scale.levels);

    const auto band = static_cast<X>(scale.missing_band);
    for (int row = 0; row < kBlockRows; ++row) missing[row] = missing_mask(values[row], band);
    for (int32_t window = 0; window < scale.windows; ++window) {
      Code* columns = codes + (scale.first_column + 2 * size_t(window)) * kBlockRows;
      for (int row = 0; row < kBlockRows; ++row)
        put(rank_in_window(ranks[row], window), missing[row], columns + row, kBlockRows);
    }
  }
}

template <class X>
constexpr Ranker<X> kRanker{rank_row<X>, rank_block<X>};

}  // namespace tael::cpu::forest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu::forest {

template <class X>
Ranker<X> ranker_for(Isa isa) {
  return *TAEL_FOR_ISA(isa, kRanker<X>);
}

template Ranker<float> ranker_for(Isa);
template Ranker<double> ranker_for(Isa);

}  // namespace tael::cpu::forest
#endif
