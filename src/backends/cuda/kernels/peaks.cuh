#pragma once

// Loops that do one thing as fast as the GPU can, for the floors of `tael bench --profile`. Each
// stores a result that depends on all its work, so that the compiler keeps it.

#include "warpgroup_steps.cuh"

namespace tael::gpu {

template <class Sum, int kCount>
__forceinline__ void keep_sums(const Sum (&sums)[kCount], float* memory) {
  Sum total = 0;
  unrolled<kCount>([&](int j) { total += sums[j]; });
  if (total == Sum(-1)) memory[0] = total;
}

// Each thread does 32 operations in a turn.
inline void multiply_floats(float* memory, long long turns) {
  const float factor = memory[0];
  float sums[16];
  unrolled<16>([&](int j) { sums[j] = memory[j]; });
  for (long long turn = 0; turn < turns; ++turn)
    unrolled<16>([&](int j) { sums[j] = __fmaf_rn(sums[j], factor, factor); });
  keep_sums(sums, memory);
}

// Each thread does 8,192 operations in a turn, and twice as many on bytes. Hopper needs 16 KB of
// shared memory, whose contents do not matter.
template <class Element, class Sum>
__forceinline__ void multiply_on_cores(float* memory, long long turns, const void* shared) {
  Sum sums[64] = {};
  const uint4 operand = *reinterpret_cast<const uint4*>(memory);
  for (long long turn = 0; turn < turns; ++turn) {
    if constexpr (kArchitecture == 90) {
      begin_warpgroup_steps();
      unrolled<4>([&](int step) {
        const unsigned long long lines =
            describe_lines(static_cast<const PanelLine*>(shared)).step(step);
        start_warpgroup_step<Element, 128>(lines, lines, sums);
      });
      commit_warpgroup_steps();
      await_warpgroup_steps<0>();
    } else {
      unrolled<64>(
          [&](int j) { add_step<Element>(operand, operand.x, operand.y, sums + j % 16 * 4); });
    }
  }
  keep_sums(sums, memory);
}

// In each turn, the grid reads `bytes` from the L2 cache or beyond.
inline void read_memory(float* memory, long long turns, long long bytes) {
  const float4* units = reinterpret_cast<const float4*>(memory);
  const long long count = bytes / 16;
  const long long threads = static_cast<long long>(gridDim.x) * kThreads;
  float sums[1] = {};
  for (long long turn = 0; turn < turns; ++turn) {
#pragma unroll 4
    for (long long at = blockIdx.x * kThreads + threadIdx.x; at < count; at += threads) {
      float4 unit;
      asm volatile("ld.global.cg.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(unit.x), "=f"(unit.y), "=f"(unit.z), "=f"(unit.w)
                   : "l"(units + at));
      sums[0] += unit.x + unit.y + unit.z + unit.w;
    }
  }
  keep_sums(sums, memory);
}

}  // namespace tael::gpu
