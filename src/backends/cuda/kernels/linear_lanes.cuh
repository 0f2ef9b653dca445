#pragma once

// A float32 product with very few outputs, such as a network's last, as one step of a whole model.
// A lane of one warp computes one run of one output. The weights are plain, and wait in few
// registers.

#include "linear.cuh"

namespace tael::gpu {

template <int kDepth, int kWidth, int kRun, int kRows>
class LinearByLanes {
 public:
  __forceinline__ explicit LinearByLanes(const float* weights) {
    unrolled<kOwn>([&](int j) {
      const int i = j * kThreads + threadIdx.x;
      held_[j] = i < kDepth * kWidth ? weights[i] : -0.0F;
    });
  }

  template <class Read, class Finish, class Put>
  __forceinline__ void run(const Read& x, const Finish& finish, const Put& put,
                           void* scratch) const {
    Line* const rows = static_cast<Line*>(scratch);
    Line* const columns = rows + kRows;
    const int output = min(lane() / kRuns, kRows * kWidth - 1);
    const auto finish_own = finish(output, output % kWidth);

    unrolled<kOwn>([&](int j) {
      const unsigned i = j * kThreads + threadIdx.x;
      if (i < kPadded * kWidth) element(columns[i % kWidth], i / kWidth) = held_[j];
    });
    deal<kRows * kPadded, 8>(
        kRows * kPadded,
        [&](unsigned i) { return read_padded<kDepth>(x, i / kPadded, i % kPadded); },
        [&](unsigned i, float value) { element(rows[i / kPadded], i % kPadded) = value; });
    __syncthreads();
    if (warp() > 0) return;

    float sum = 0;
    unrolled<kRunQuads>([&](int quad) {
      sum = add_products(rows[output / kWidth][lane() % kRuns][quad],
                         columns[output % kWidth][lane() % kRuns][quad], sum);
    });
    float total = sum;
    unrolled<kRuns - 1>([&](int run) { total += __shfl_down_sync(0xFFFFFFFF, sum, run + 1); });
    const float result = finish_own(total);
    if (lane() == output * kRuns) put(output, result);
  }

 private:
  static constexpr int kRuns = ceil_div(kDepth, kRun);
  static constexpr int kRunQuads = kRuns > 1 ? kRun / 4 : ceil_div(kDepth, 4);
  static constexpr unsigned kPadded = 4 * kRuns * kRunQuads;
  static constexpr int kOwn = ceil_div(kPadded * kWidth, kThreads);
  static_assert(kRows * kWidth * kRuns <= kWarpSize);

  using Line = float4[kRuns][kRunQuads | 1];  // An odd length keeps the runs in different banks.

  static float& element(Line& line, unsigned k) { return (&line[k / kRun][k % kRun / 4].x)[k % 4]; }

  float held_[kOwn];
};

}  // namespace tael::gpu
