#pragma once

// Brings lines of an operand to the panels of kernels/tensor_cores.cuh. A thread works out its
// places once, and its copies have no branch: otherwise the addresses cost more than the product.

#include "linear.cuh"
#include "tensor_cores.cuh"
#include "windows.cuh"

namespace tael::gpu {

// The lines that so many columns of weights take.
constexpr int panel_lines(int columns) {
  return ceil_div(columns, kPanelGroupLines) * kPanelGroupLines;
}

// How kTeam threads share panels of kLines lines, which are a power of two. Unless kSwizzled says
// that a line has the order of unit_of already, it is put in that order.
template <class Piece, int kTeam, int kLines, bool kSwizzled>
struct PanelPlaces {
  static constexpr int kLinePieces = kPanelLineBytes / sizeof(Piece);
  static constexpr int kPanelPieces = kLines * kLinePieces;
  static constexpr int kOwn = ceil_div(kPanelPieces, kTeam);
  static constexpr int kPanelStep = ceil_div(kTeam, kPanelPieces);
  static constexpr int kLineStep = kTeam / kLinePieces;

  static unsigned thread() { return threadIdx.x % kTeam; }
  static int own_panel() { return thread() / kPanelPieces; }
  static int own_line(int j) { return thread() % kPanelPieces / kLinePieces + j * kLineStep; }
  static int own_piece() { return thread() % kLinePieces; }

  static Piece* place(PanelLine* panel, int j) {
    if (kSwizzled) return reinterpret_cast<Piece*>(panel + own_line(j)) + own_piece();
    // Lines that are 8 apart have the same order.
    return piece_of<Piece>(panel + j * kLineStep / 8 * 8, own_line(0) + j * kLineStep % 8,
                           own_piece());
  }

  // Calls visit(further) for each panel own_panel() + further, of kCount, that this thread is in.
  template <int kCount, class Visit>
  static __forceinline__ void for_each_panel(const Visit& visit) {
    unrolled<ceil_div(kCount, kPanelStep)>([&](int turn) {
      const int further = turn * kPanelStep;
      if (further + kPanelStep <= kCount || own_panel() < kCount - further) visit(further);
    });
  }
};

// Copies lines of kPieces. In global memory a line's parts for two panels lie kPanelStride apart.
template <class Piece, int kTeam, int kLines, int kPieces, long long kPanelStride, bool kSwizzled>
class PanelCopier {
 public:
  // Only `lines` are real. The others get any values, and their sums are dropped.
  __forceinline__ PanelCopier(const void* first, int line_stride, int lines)
      : first_(static_cast<const Piece*>(first)), is_idle_(Places::own_line(0) >= lines) {
    unrolled<Places::kOwn>([&](int j) {
      offsets_[j] = min(Places::own_line(j), lines - 1) * line_stride + Places::own_piece();
      pin(offsets_[j]);
    });
  }

  // Starts copying the panels from `first_panel` on. What lies past a line's end becomes zeros.
  template <int kCount>
  __forceinline__ void start(int first_panel, PanelLine (&panels)[kCount][kLines]) const {
    if (is_idle_) return;
    constexpr int kLinePieces = Places::kLinePieces;
    const int panel = first_panel + Places::own_panel();
    const Piece* const from = first_ + panel * kPanelStride;
    Places::template for_each_panel<kCount>([&](int further) {
      const bool present =
          kPieces % (kCount * kLinePieces) == 0 ||
          panel * kLinePieces + Places::own_piece() < kPieces - further * kLinePieces;
      unrolled<Places::kOwn>([&](int j) {
        start_copy(Places::place(panels[Places::own_panel() + further], j),
                   from + offsets_[j] + further * kPanelStride, present);
      });
    });
  }

 private:
  using Places = PanelPlaces<Piece, kTeam, kLines, kSwizzled>;

  const Piece* first_;
  bool is_idle_;
  unsigned offsets_[Places::kOwn];
};

template <int kLevel, unsigned kWord = (kLevel & 0xFF) * 0x01010101U>
__device__ const uint4 kUnitOfLevels = {kWord, kWord, kWord, kWord};

// The same for a convolution's windows, whose channels are a whole number of units.
template <class Element, int kTeam, int kLines, int kAxes, int kPadding>
class WindowCopier {
 public:
  __forceinline__ WindowCopier(const WindowRows<kAxes, kPadding>& x, const Tile& tile)
      : x_(x), is_idle_(Places::own_line(0) >= tile.rows) {
    unrolled<Places::kOwn>([&](int j) {
      origins_[j] = x.windows.origin(tile.first_row + min(Places::own_line(j), tile.rows - 1));
      pin(origins_[j].offset);
      pin(origins_[j].taps);
    });
  }

  template <int kCount>
  __forceinline__ void start(int first_panel, PanelLine (&panels)[kCount][kLines]) const {
    if (is_idle_) return;
    Places::template for_each_panel<kCount>([&](int further) {
      const int panel = Places::own_panel() + further;
      const WindowPart tap =
          x_.windows.tap(((first_panel + panel) * kLineUnits + Places::own_piece()) *
                         (sizeof(uint4) / sizeof(Element)));
      unrolled<Places::kOwn>([&](int j) {
        const bool present = is_inside(origins_[j], tap);
        const auto* const from = reinterpret_cast<const uint4*>(
            static_cast<const Element*>(x_.data) + (present ? origins_[j].offset + tap.offset : 0));
        // Past the window's end, any level meets weights of zero.
        if constexpr (kPadding != 0)
          start_copy<true>(Places::place(panels[panel], j),
                           present ? from : &kUnitOfLevels<kPadding>);
        else
          start_copy<true>(Places::place(panels[panel], j), from, present);
      });
    });
  }

 private:
  using Places = PanelPlaces<uint4, kTeam, kLines, false>;

  WindowRows<kAxes, kPadding> x_;
  bool is_idle_;
  WindowPart origins_[Places::kOwn];
};

// For a tile's rows of x.
template <class Element, int kDepth, int kTeam, int kRows, class Piece>
__forceinline__ auto copier_of_rows(NarrowRows<Piece> x, const Tile& tile) {
  constexpr int kPieces = kDepth * sizeof(Element) / sizeof(Piece);
  return PanelCopier<Piece, kTeam, kRows, kPieces, kPanelLineBytes / sizeof(Piece), false>(
      static_cast<const Piece*>(x.data) + tile.first_row * kPieces, kPieces, tile.rows);
}

template <class Element, int kDepth, int kTeam, int kRows, int kAxes, int kPadding>
__forceinline__ auto copier_of_rows(const WindowRows<kAxes, kPadding>& x, const Tile& tile) {
  return WindowCopier<Element, kTeam, kRows, kAxes, kPadding>(x, tile);
}

}  // namespace tael::gpu
