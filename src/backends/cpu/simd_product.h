#pragma once

#include <cstdint>

#include "backends/cpu/isa.h"

namespace tael::cpu {

// The columns of a product are taken in panels of this many, and the last is padded to a whole
// step.
constexpr int64_t kPanelWidth = 64;
constexpr int64_t kPanelStep = 16;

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
  bool relu = false;            // Applied after the bias.
};

using MultiplyPanel = void (*)(const PanelProduct&);
MultiplyPanel panel_multiplier(Isa isa);

}  // namespace tael::cpu
