#pragma once

// The two products of attention_cores.cuh for one block of keys, by warps or by Hopper's
// warpgroups, with the same bits. score() multiplies the block's queries by the keys, and mix()
// adds the weighted values to the sums. `count` of the keys are real. Each 4 of a lane's results
// are those of add_step for 8 keys, or for 8 columns of the values.

#include "barrier.cuh"
#include "warpgroup_steps.cuh"

namespace tael::gpu {

constexpr int kBlockKeys = 64;
using Scores = float[kBlockKeys / 2];
using Weights = uint4[kBlockKeys / 16];

template <class Element, int kWidth>
struct ProductsByWarps {
  static constexpr int kSteps = ceil_div(kWidth, 16);
  static constexpr int kTeamQueries = 16;  // Of the threads that must multiply together.

  using Head = uint4[2 * kSteps + 1];  // An odd length keeps 8 of them in different banks.
  using Sums = float[8 * kSteps];

  static uint4* unit(Head* heads, int line, int unit) { return &heads[line][unit]; }
  static void await_operands() { __syncthreads(); }

  static __forceinline__ void score(Head* queries, Head* keys, int count, Scores& scores) {
    unrolled<kSteps>([&](int step) {
      const uint4 own = load_matrices(&queries[16 * warp() + lane() % 16][2 * step + lane() / 16]);
      unrolled<kBlockKeys / 16>([&](int group) {
        if (16 * group >= count) return;
        const uint4 both = load_matrices(
            &keys[16 * group + lane() / 16 * 8 + lane() % 8][2 * step + lane() / 8 % 2]);
        add_step<Element>(own, both.x, both.y, scores + 8 * group);
        add_step<Element>(own, both.z, both.w, scores + 8 * group + 4);
      });
    });
  }

  static __forceinline__ void mix(const Weights& weights, Head* values, int count, Sums& sums) {
    unrolled<kBlockKeys / 16>([&](int group) {
      if (16 * group >= count) return;
      unrolled<kSteps>([&](int step) {
        const uint4 both =
            load_transposed_matrices(&values[16 * group + lane() % 16][2 * step + lane() / 16]);
        add_step<Element>(weights[group], both.x, both.y, sums + 8 * step);
        add_step<Element>(weights[group], both.z, both.w, sums + 8 * step + 4);
      });
    });
  }
};

// The block is one warpgroup, which reads each key once where four warps would each read it. A head
// is at most a panel wide. The sums past its width get any values.
template <class Element, int kWidth>
struct ProductsByWarpgroup {
  static constexpr int kTeamQueries = 64;

  using Head = PanelLine;
  using Sums = float[32];

  static uint4* unit(Head* heads, int line, int unit) { return unit_of(heads, line, unit); }
  static void await_operands() {
    fence_plain_accesses();
    __syncthreads();
  }

  static __forceinline__ void score(Head* queries, Head* keys, int /*count*/, Scores& scores) {
    take_steps<ceil_div(kWidth, 16)>(scores, [&](int step) {
      start_warpgroup_step<Element, kBlockKeys>(describe_step(queries, step),
                                                describe_step(keys, step), scores);
    });
  }

  static __forceinline__ void mix(const Weights& weights, Head* values, int /*count*/, Sums& sums) {
    take_steps<kBlockKeys / 16>(sums, [&](int group) {
      start_transposed_step<Element>(weights[group], describe_step(values + 16 * group, 0), sums);
    });
  }

 private:
  template <int kCount, class Start>
  static __forceinline__ void take_steps(float (&sums)[32], const Start& start) {
    unrolled<32>([&](int j) { pin(sums[j]); });
    begin_warpgroup_steps();
    unrolled<kCount>(start);
    commit_warpgroup_steps();
    await_warpgroup_steps<0>();
    unrolled<32>([&](int j) { pin(sums[j]); });
  }
};

}  // namespace tael::gpu
