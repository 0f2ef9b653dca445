#pragma once

// The two products of attention_cores.cuh for one block of keys, by warps or by Hopper's
// warpgroups, with the same bits. start_scores() multiplies the block's queries by the keys, and
// start_mix() adds the weighted values to the sums. Either may go on until its results are awaited.
// `count` of the keys are real. Each 4 of a lane's results are those of add_step for 8 keys, or for
// 8 columns of the values.

#include "attention_keys.cuh"
#include "barrier.cuh"
#include "warpgroup_steps.cuh"

namespace tael::gpu {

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
  template <int kLaterProducts, class Results>
  static void await(Results&) {}

  static __forceinline__ void start_scores(Head* queries, Head* keys, int count, Scores& scores) {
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

  static __forceinline__ void start_mix(const Weights& weights, Head* values, int count,
                                        Sums& sums) {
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

// A warpgroup reads each key once where four warps would each read it. A head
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

  static __forceinline__ void start_scores(Head* queries, Head* keys, int /*count*/,
                                           Scores& scores) {
    start_steps<ceil_div(kWidth, 16)>(scores, [&](int step) {
      start_warpgroup_step<Element, kBlockKeys>(describe_lines(queries).step(step),
                                                describe_lines(keys).step(step), scores);
    });
  }

  static __forceinline__ void start_mix(const Weights& weights, Head* values, int /*count*/,
                                        Sums& sums) {
    start_steps<kBlockKeys / 16>(sums, [&](int group) {
      start_transposed_step<Element>(weights[group], describe_lines(values).step(0, 16 * group),
                                     sums);
    });
  }

  // Waits for a product after which so many others have been started.
  template <int kLaterProducts>
  static __forceinline__ void await(float (&results)[32]) {
    await_warpgroup_steps<kLaterProducts>();
    unrolled<32>([&](int j) { pin(results[j]); });
  }

 private:
  template <int kCount, class Start>
  static __forceinline__ void start_steps(float (&sums)[32], const Start& start) {
    unrolled<32>([&](int j) { pin(sums[j]); });
    begin_warpgroup_steps();
    unrolled<kCount>(start);
    commit_warpgroup_steps();
  }
};

}  // namespace tael::gpu
