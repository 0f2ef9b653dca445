#pragma once

// Brings lines of an operand to the panels of kernels/tensor_cores.cuh. A thread works out its
// places once, and its copies have no branch: otherwise the addresses cost more than the product.

#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

// kTeam threads copy kLines lines, which are a power of two. In global memory a line's parts for
// two panels lie kPanelStride Pieces apart, and it has kPieces in all. Unless kSwizzled says that
// it has the order of unit_of already, it is put in that order.
template <class Piece, int kTeam, int kLines, int kPieces, long long kPanelStride, bool kSwizzled>
class PanelCopier {
 public:
  // Only `lines` are real. The others get any values, and their sums are dropped.
  __forceinline__ PanelCopier(const void* first, int line_stride, int lines)
      : first_(static_cast<const Piece*>(first)), is_idle_(own_line(0) >= lines) {
    unrolled<kOwn>([&](int j) {
      offsets_[j] = min(own_line(j), lines - 1) * line_stride + own_piece();
      pin(offsets_[j]);
    });
  }

  // Starts copying the panels from `first_panel` on. What lies past a line's end becomes zeros.
  template <int kCount>
  __forceinline__ void start(int first_panel, PanelLine (&panels)[kCount][kLines]) const {
    if (is_idle_) return;
    const int panel = first_panel + own_panel();
    const Piece* const from = first_ + panel * kPanelStride;
    unrolled<ceil_div(kCount, kPanelStep)>([&](int turn) {
      const int further = turn * kPanelStep;
      if (further + kPanelStep > kCount && own_panel() >= kCount - further) return;
      const bool present = kPieces % (kCount * kLinePieces) == 0 ||
                           panel * kLinePieces + own_piece() < kPieces - further * kLinePieces;
      unrolled<kOwn>([&](int j) {
        start_copy(place(panels[own_panel() + further], j),
                   from + offsets_[j] + further * kPanelStride, present);
      });
    });
  }

 private:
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

  const Piece* first_;
  bool is_idle_;
  unsigned offsets_[kOwn];
};

// For a tile's rows of x.
template <class Element, int kDepth, int kTeam, int kRows, class Piece>
__forceinline__ auto copier_of_rows(NarrowRows<Piece> x, const Tile& tile) {
  constexpr int kPieces = kDepth * sizeof(Element) / sizeof(Piece);
  return PanelCopier<Piece, kTeam, kRows, kPieces, kPanelLineBytes / sizeof(Piece), false>(
      static_cast<const Piece*>(x.data) + tile.first_row * kPieces, kPieces, tile.rows);
}

}  // namespace tael::gpu
