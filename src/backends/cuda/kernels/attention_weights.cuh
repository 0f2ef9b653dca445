#pragma once

// What the two kernels for attention on the tensor cores share. The scores of 16 queries for a
// group of 16 keys are the sums of two add_steps. The four lanes of a quad share two queries, and
// each has four of the keys.

#include "attention_keys.cuh"
#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

constexpr int kSpanKeys = 8 * kBlockKeys;

// Score i of this lane's query q: its key, and its place among the lane's scores. Each further 4
// are of the next group.
inline int key_of_score(int i) { return i / 2 * 8 + lane() % 4 * 2 + i % 2; }
inline int place_of_score(int q, int i) { return i / 2 * 4 + 2 * q + i % 2; }

__forceinline__ float largest_of_quad(float value) {
  value = fmaxf(value, __shfl_xor_sync(0xFFFFFFFF, value, 1));
  return fmaxf(value, __shfl_xor_sync(0xFFFFFFFF, value, 2));
}

__forceinline__ float total_of_quad(float value) {
  value += __shfl_xor_sync(0xFFFFFFFF, value, 1);
  return value + __shfl_xor_sync(0xFFFFFFFF, value, 2);
}

// What is taken from a query's scores, given the largest so far. It may have had no key yet.
inline float base_of(float largest) { return largest == -math::infinity<float>() ? 0 : largest; }

// Of this lane's weights in one group for its query q.
__forceinline__ float total_of_group(const float* weights, int q) {
  return (weights[2 * q] + weights[2 * q + 1]) + (weights[2 * q + 4] + weights[2 * q + 5]);
}

// A group's weights, as add_step takes its first operand.
template <class Element, int kLaneQueries = 2>
__forceinline__ uint4 narrow_group(const float* weights) {
  const auto pair = [&](int at) { return narrow_pair<Element>(weights[at], weights[at + 1]); };
  return {pair(0), kLaneQueries == 2 ? pair(2) : 0, pair(4), kLaneQueries == 2 ? pair(6) : 0};
}

// Copies one head of kLines tokens to shared memory, in units of 16 bytes. Those past the
// head's width, up to a whole step, become zeros.
template <int kWidth, int kLines>
class HeadCopier {
 public:
  // place(line) counts a token from `first`, or is kNoPlace for a line of zeros.
  template <class Element, class Place>
  __forceinline__ HeadCopier(Operand<Element> from, Index first, Index column, const Place& place) {
    const Element* const own = from.data + (first * from.stride + column + 8 * own_unit());
    unrolled<kTurns>([&](int turn) {
      const int token = place(min(own_line() + turn * kLineStep, kLines - 1));
      is_present_[turn] = token != kNoPlace && own_unit() < kWidth / 8;
      pin(sources_[turn] = reinterpret_cast<unsigned long long>(
              own + token * static_cast<long long>(from.stride)));
    });
  }

  // to(base, line, unit) gives the place of a unit of line base + line. The base is a multiple
  // of 8.
  template <class To>
  __forceinline__ void start(const To& to) const {
    if (own_unit() >= kUnits) return;
    unrolled<kTurns>([&](int turn) {
      if (own_line() + turn * kLineStep < kLines)
        start_copy(to(turn * kLineStep, own_line(), own_unit()),
                   reinterpret_cast<const uint4*>(sources_[turn]), is_present_[turn]);
    });
  }

 private:
  static constexpr int kUnits = 2 * ceil_div(kWidth, 16);
  static constexpr int kLineThreads = kUnits <= 2 ? 2 : kUnits <= 4 ? 4 : kUnits <= 8 ? 8 : 16;
  static constexpr int kLineStep = kThreads / kLineThreads;
  static constexpr int kTurns = ceil_div(kLines, kLineStep);
  static_assert(kLineStep % 8 == 0);

  static int own_unit() { return threadIdx.x % kLineThreads; }
  static int own_line() {
    __builtin_assume(threadIdx.x < kThreads);
    return threadIdx.x / kLineThreads;
  }

  unsigned long long sources_[kTurns];
  bool is_present_[kTurns];
};

}  // namespace tael::gpu
