#pragma once

#include "backends/cuda/codegen/launch.h"
#include "engine/profile.h"

namespace tael::cuda {

// A kernel of kernels/peaks.cuh. It takes an address, the turns, and the bytes at that address.
struct PeakLoop {
  Launch launch;
  double operations = 0;  // In one turn of the whole grid.
};

PeakLoop write_arithmetic_loop(const Target& target, Arithmetic kind);
PeakLoop write_reading_loop(const Target& target);

}  // namespace tael::cuda
