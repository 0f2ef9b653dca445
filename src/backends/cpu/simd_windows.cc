// Highway compiles this file once for each instruction set.

#include "backends/cpu/simd_windows.h"

#include <algorithm>
#include <utility>

#include "backends/cpu/simd_targets.h"
#include "ops/scalar_math.h"

// clang-format off
#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/simd_windows.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>
#include "backends/cpu/simd_floats-inl.h"
// clang-format on

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::HWY_NAMESPACE {
namespace {

// Each kind of window says how a total starts, how it takes a tap, and how it ends.
struct SumTaps {
  float start = 0;

  template <class D>
  HWY_INLINE hn::Vec<D> take(D, hn::Vec<D> total, hn::Vec<D> x, int64_t, int64_t) const {
    return hn::Add(total, x);
  }
  template <class D>
  HWY_INLINE hn::Vec<D> finish(D, hn::Vec<D> total, int64_t) const {
    return total;
  }
};

struct MaxTaps : SumTaps {
  template <class D>
  HWY_INLINE hn::Vec<D> take(D, hn::Vec<D> total, hn::Vec<D> x, int64_t, int64_t) const {
    return maximum(total, x);
  }
};

struct WeightedTaps {
  const float* weights;
  const float* bias;
  int64_t channels;
  float start = 0;

  template <class D>
  HWY_INLINE hn::Vec<D> take(D d, hn::Vec<D> total, hn::Vec<D> x, int64_t tap, int64_t at) const {
    return fused(x, hn::LoadU(d, weights + tap * channels + at), total);
  }
  template <class D>
  HWY_INLINE hn::Vec<D> finish(D d, hn::Vec<D> total, int64_t at) const {
    return hn::Add(total, hn::LoadU(d, bias + at));
  }
};

// kVectors vectors of channels, from `first` on, of kWindows windows. Their chains run side by
// side. The last vector overlaps the one before it, rather than leave odd channels.
template <int kWindows, int kVectors, class D, class Taps>
HWY_INLINE void fold_tile(D d, const Taps& kind, const Stretch& stretch, const float* x,
                          int64_t channels, int64_t first, float* out) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  int64_t at[kVectors];
  for (int v = 0; v < kVectors; ++v) at[v] = std::min(first + v * lanes, channels - lanes);
  hn::Vec<D> totals[kWindows * kVectors];
  for (auto& total : totals) total = hn::Set(d, kind.start);
  for (const Stretch::Tap tap : stretch.taps) {
    for (int i = 0; i < kWindows * kVectors; ++i) {
      const float* line = x + tap.offset + i / kVectors * stretch.step;
      totals[i] = kind.take(d, totals[i], hn::LoadU(d, line + at[i % kVectors]), tap.number,
                            at[i % kVectors]);
    }
  }
  for (int i = 0; i < kWindows * kVectors; ++i) {
    hn::StoreU(kind.finish(d, totals[i], at[i % kVectors]), d,
               out + i / kVectors * channels + at[i % kVectors]);
  }
}

template <int kWindows, int kVectors, class D, class Taps>
HWY_INLINE void fold_channels(D d, const Taps& kind, const Stretch& stretch, const float* x,
                              int64_t channels, float* out, int64_t first = 0) {
  const auto lanes = static_cast<int64_t>(hn::Lanes(d));
  for (; first + (kVectors - 1) * lanes < channels; first += kVectors * lanes)
    fold_tile<kWindows, kVectors>(d, kind, stretch, x, channels, first, out);
  if constexpr (kVectors > 1)
    fold_channels<kWindows, kVectors / 2>(d, kind, stretch, x, channels, out, first);
}

// At an edge of the input a stretch has few windows, and makes up for them with more channels.
template <int kWindows, class D, class Taps>
HWY_INLINE void fold_windows(D d, const Taps& kind, const Stretch& stretch, const float* x,
                             int64_t channels, float* out, int64_t window = 0) {
  constexpr int kVectors =
      kLanes > 1 && hn::MaxLanes(D()) == kLanes ? std::min(8 / kWindows, 4) : 1;
  for (; window + kWindows <= stretch.count; window += kWindows) {
    fold_channels<kWindows, kVectors>(d, kind, stretch, x + window * stretch.step, channels,
                                      out + window * channels);
  }
  if constexpr (kWindows > 1)
    fold_windows<kWindows / 2>(d, kind, stretch, x, channels, out, window);
}

template <class Taps>
void fold_stretch(Taps kind, Stretch stretch, const float* x, int64_t channels, float* out) {
  if (channels >= kLanes) return fold_windows<8>(kFloats, kind, stretch, x, channels, out);
  if constexpr (kLanes > 8) {
    if (channels >= 8)
      return fold_windows<8>(hn::CappedTag<float, 8>(), kind, stretch, x, channels, out);
  }
  if constexpr (kLanes > 4) {
    if (channels >= 4)
      return fold_windows<4>(hn::CappedTag<float, 4>(), kind, stretch, x, channels, out);
  }
  fold_windows<4>(hn::CappedTag<float, 1>(), kind, stretch, x, channels, out);
}

// Windows that are one position apart are to pooling as one window of many channels.
template <class Taps>
void pool_stretch(Taps kind, Stretch stretch, const float* x, int64_t channels, float* out) {
  if (channels < kLanes && stretch.step == channels) channels *= std::exchange(stretch.count, 1);
  fold_stretch(kind, stretch, x, channels, out);
}

void sum_stretch(const Stretch& stretch, const float* x, int64_t channels, float* out) {
  pool_stretch(SumTaps{}, stretch, x, channels, out);
}

void max_stretch(const Stretch& stretch, const float* x, int64_t channels, float* out) {
  pool_stretch(MaxTaps{{-math::infinity<float>()}}, stretch, x, channels, out);
}

void depthwise_stretch(const Stretch& stretch, const float* x, int64_t channels,
                       const float* weights, const float* bias, float* out) {
  fold_stretch(WeightedTaps{weights, bias, channels}, stretch, x, channels, out);
}

}  // namespace

const WindowOps kWindowOps{sum_stretch, max_stretch, depthwise_stretch};

}  // namespace tael::cpu::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu {

const WindowOps& window_ops(Isa isa) { return *TAEL_FOR_ISA(isa, kWindowOps); }

}  // namespace tael::cpu
#endif
