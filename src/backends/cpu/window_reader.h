#pragma once

#include "base/function_ref.h"
#include "ops/window.h"

// The two ways in which kernels go through a convolution's windows. Offsets count elements of the
// input.

namespace tael::cpu {

// Has every product that reads an Unfold read its windows in place. Where some reach outside the
// input, it reads a padded copy, which is many times smaller than the windows would be.
void read_windows_in_place(Graph& graph);

// For a product, whose windows all lie inside. A window is read in segments: the taps along the
// last axis if those are neighbours, or else single taps.
int64_t segment_count(const Window& window);
// Writes the offset of each segment within a window, and a spare one. Returns their length.
int64_t find_segments(const WindowGrid& grid, int64_t* offsets);
// Writes the offsets of `count` windows from `first` on.
void find_windows(const WindowGrid& grid, int64_t first, int64_t count, int64_t* offsets);

// For the other kernels: neighbouring windows that have the same taps inside the input.
struct Stretch {
  struct Tap {
    int64_t number;
    int64_t offset;  // For the first window.
  };

  int64_t first;
  int64_t count;
  int64_t step;  // From one window's taps to the next one's.
  std::span<const Tap> taps;
};

// Covers the windows from `first` up to `last`. `room` must hold a Tap for each of a window's.
void for_each_stretch(const WindowGrid& grid, int64_t first, int64_t last, Stretch::Tap* room,
                      FunctionRef<void(const Stretch&)> visit);

}  // namespace tael::cpu
