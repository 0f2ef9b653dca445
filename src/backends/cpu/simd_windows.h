#pragma once

#include "backends/cpu/isa.h"
#include "backends/cpu/window_reader.h"

namespace tael::cpu {

// Loops over the channels of a stretch of windows, compiled for one instruction set. Each writes
// `channels` floats to `out` for each window.
struct WindowOps {
  using Pool = void (*)(const Stretch& stretch, const float* x, int64_t channels, float* out);

  Pool sum;
  Pool max;
  void (*depthwise)(const Stretch& stretch, const float* x, int64_t channels, const float* weights,
                    const float* bias, float* out);
};

const WindowOps& window_ops(Isa isa);

}  // namespace tael::cpu
