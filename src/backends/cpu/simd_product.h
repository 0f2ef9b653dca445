#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace tael::cpu {

// The columns of a product are taken in panels of this many, and the last is padded to a whole
// step.
constexpr int64_t kPanelWidth = 64;
constexpr int64_t kPanelStep = 16;

// Rows of x that are a convolution's windows, read where they lie. Each is made of segments of one
// length: element k of row r is at x + rows[r] + segments[k / length] + k % length.
struct WindowRows {
  const int64_t* rows = nullptr;
  const int64_t* segments = nullptr;  // With one to spare at the end.
  int64_t length = 0;
  int64_t skipped = 0;  // Of the first segment, where a product resumes inside it.
};

// sums = x * w for one panel. Strides count floats.
struct PanelProduct {
  int64_t rows = 0;
  int64_t width = 0;  // A multiple of kPanelStep, up to kPanelWidth.
  int64_t depth = 0;
  int64_t run_length = 0;

  const float* x = nullptr;
  int64_t x_stride = 0;
  const float* w = nullptr;
  int64_t w_stride = 0;
  float* sums = nullptr;
  int64_t sums_stride = 0;

  bool resume = false;          // `sums` holds the total of earlier, whole runs.
  const float* bias = nullptr;  // Added at the end, if there is one.
  bool relu = false;            // Applied after the bias and the residual.

  const float* residual = nullptr;  // Added after the bias.
  int64_t residual_stride = 0;

  // From one strip of w's columns to the next: see strip_width. As it stands, w is a plain matrix.
  int64_t strip_stride = kPanelStep;
  // Whether the weights that are needed next lie just behind these, and should be fetched
  // meanwhile.
  bool fetch_ahead = false;
  const WindowRows* windows = nullptr;  // In place of x_stride.
};

// The columns that a tile of the product holds in registers, and so the width of the strips in
// which weights are best packed. A strip narrower than a panel is kPanelStep wide.
constexpr int64_t strip_width(Isa isa) {
  return isa.has(Feature::Avx512) ? kPanelWidth : kPanelStep;
}

using MultiplyPanel = void (*)(const PanelProduct&);
MultiplyPanel panel_multiplier(Isa isa);

}  // namespace tael::cpu
