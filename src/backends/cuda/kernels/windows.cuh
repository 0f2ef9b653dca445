#pragma once

// The windows of convolutions and pools, over a tensor [rows, positions..., channels]. Windows are
// numbered through all rows. The generated code gives the sizes, which are mostly constants, and
// the compiler folds them into these functions.

#include "common.cuh"

namespace tael::gpu {

struct WindowAxis {
  unsigned taps;
  unsigned stride;
  unsigned dilation;
  Index padding;  // Before the first position.
  Index extent;   // Of the input.
  Index count;    // Of windows.

  // It wraps round in the padding before the input, so any position outside is `extent` or more.
  __forceinline__ Index position(Index window, unsigned tap) const {
    return window * stride + tap * dilation - padding;
  }
};

// An element's place is the sum of a part for its window and a part for its tap and channel, so a
// product can work out each once. `taps` has a bit for each tap of each axis. A window sets those
// that lie outside the input, and a tap its own.
struct WindowPart {
  Index offset;
  unsigned taps;
};

__forceinline__ bool is_inside(WindowPart origin, WindowPart tap) {
  return (origin.taps & tap.taps) == 0;
}

template <int kAxes>
struct Windows {
  Index channels;
  WindowAxis axes[kAxes];

  // What `use` makes of this tap of the window, or `otherwise` if it lies outside the input. There
  // is no branch, so the loads of several taps overlap.
  template <class T, class Read, class Use>
  __forceinline__ T at_tap(Index window, unsigned tap, Index channel, const Read& read,
                           const Use& use, T otherwise) const {
    Index element = channel;
    Index stride = channels;
    bool inside = true;
    for_each_axis([&](const WindowAxis& axis) {
      const Index position = axis.position(window % axis.count, tap % axis.taps);
      inside &= position < axis.extent;
      element += position * stride;
      stride *= axis.extent;
      window /= axis.count;
      tap /= axis.taps;
    });
    const T result = use(read(inside ? element + window * stride : channel));
    return inside ? result : otherwise;
  }

  // The next two need fewer than 32 taps, added over the axes.
  __forceinline__ WindowPart origin(Index window) const {
    WindowPart part{0, kPastTheEnd};
    Index stride = channels;
    unsigned first_bit = 0;
    for_each_axis([&](const WindowAxis& axis) {
      const Index own = window % axis.count;
#pragma unroll
      for (unsigned tap = 0; tap < axis.taps; ++tap)
        part.taps |= axis.position(own, tap) < axis.extent ? 0 : 1U << (first_bit + tap);
      part.offset += axis.position(own, 0) * stride;
      stride *= axis.extent;
      window /= axis.count;
      first_bit += axis.taps;
    });
    part.offset += window * stride;
    return part;
  }

  // Of element k of a window. Past the window's end, it is inside none.
  __forceinline__ WindowPart tap(Index k) const {
    WindowPart part{k % channels, 0};
    Index rest = k / channels;
    Index stride = channels;
    unsigned first_bit = 0;
    for_each_axis([&](const WindowAxis& axis) {
      const unsigned own = rest % axis.taps;
      part.taps |= 1U << (first_bit + own);
      part.offset += own * axis.dilation * stride;
      stride *= axis.extent;
      rest /= axis.taps;
      first_bit += axis.taps;
    });
    if (rest != 0) part.taps = kPastTheEnd;
    return part;
  }

 private:
  static constexpr unsigned kPastTheEnd = 1U << 31;

  // From the innermost outwards.
  template <class Visit>
  __forceinline__ void for_each_axis(const Visit& visit) const {
    unrolled<kAxes>([&](int inner) { visit(axes[kAxes - 1 - inner]); });
  }
};

// The x of a product, as the windows of a dense tensor in global memory. Where that is int8,
// a tap that is outside reads as kPadding.
template <int kAxes, int kPadding>
struct WindowRows {
  const void* data;
  Windows<kAxes> windows;
};

}  // namespace tael::gpu
