#pragma once

// Look-ups in a table that the GPU holds only in part. All of it lies in pinned host memory, in
// shards, and each row may be copied to one slot on the device. A row that is hit earns credit, and
// gives up its slot only once misses have used that up, so the hot rows stay.
//
// Calls on other streams fill slots meanwhile. A slot's state therefore has a version, which is odd
// while the slot is written, and a read counts only if the state is the same before and after.

#include "elements.cuh"
#include "protocol.h"

namespace tael::gpu {

// A row is kUnits of Unit, and kLanes lanes share it.
template <class Unit, int kUnits, int kLanes, Word kSlots, Word kShardRows>
class TableCache {
 public:
  // With `states` all zeros, the slots hold the first rows. `counts` are of hits and of misses.
  __forceinline__ TableCache(const Unit* const* shards, Unit* slots, Word* states,
                             unsigned char* credits, Word* counts)
      : shards_(shards), slots_(slots), states_(states), credits_(credits), counts_(counts) {}

  // Copies row_of(i) to place i of `out`, or zeros if that is `rows`.
  template <class RowOf>
  __forceinline__ void gather(Share blocks, Index count, Index rows, const RowOf& row_of,
                              Unit* out) const {
    constexpr int kAtOnce = kThreads / kLanes;
    for (Index first = blocks.index * kAtOnce; first < count; first += blocks.count * kAtOnce) {
      const Index i = first + threadIdx.x / kLanes;
      const Index row = i < count ? row_of(i) : rows;
      bool hit = false;
      if (row < rows) {
        hit = copy_row(row, out + i * kUnits);
      } else if (i < count) {
        for_each_unit([&](int unit) { out[i * kUnits + unit] = Unit{}; });
      }
      const int hits = __syncthreads_count(leads() && hit);
      const int misses = __syncthreads_count(leads() && row < rows && !hit);
      if (threadIdx.x < 2) atomicAdd(counts_ + threadIdx.x, threadIdx.x == 0 ? hits : misses);
    }
  }

 private:
  static constexpr Word kVersionStep = Word{1} << 32;  // Below it is the row's lap.
  static constexpr int kMostCredit = 3;

  static bool leads() { return lane() % kLanes == 0; }
  static unsigned team() { return 0xFFFFFFFF >> (kWarpSize - kLanes) << lane() / kLanes * kLanes; }
  static Word look(const Word* state) { return *static_cast<const volatile Word*>(state); }

  template <class Visit>
  static __forceinline__ void for_each_unit(const Visit& visit) {
#pragma unroll 4
    for (int unit = lane() % kLanes; unit < kUnits; unit += kLanes) visit(unit);
  }

  // Returns whether the device had the row.
  __forceinline__ bool copy_row(Word row, Unit* to) const {
    // Each lap round the slots starts elsewhere, or the first rows of all fields might meet.
    const Word lap = row / kSlots;
    const Word slot = (row + (lap * 0x9E3779B97F4A7C15 >> 24)) % kSlots;
    Unit* const cached = slots_ + slot * kUnits;

    const Word state = look(states_ + slot);
    const bool is_settled = (state & kVersionStep) == 0;
    const bool holds_row = is_settled && state % kVersionStep == lap;
    bool hit = holds_row;
    if (holds_row) {
      __threadfence();
      for_each_unit([&](int unit) { to[unit] = __ldcg(cached + unit); });
      __threadfence();
      hit = look(states_ + slot) == state;
    }
    // Credits only steer, so a lost update does no harm.
    const int credit = __ldcg(credits_ + slot);
    if (__all_sync(team(), hit)) {
      if (leads() && credit < kMostCredit) credits_[slot] = credit + 1;
      return true;
    }

    const Unit* const source = shards_[row / kShardRows] + row % kShardRows * kUnits;
    for_each_unit([&](int unit) { to[unit] = source[unit]; });
    bool claimed = false;
    if (leads() && is_settled && !holds_row) {
      if (credit > 0) credits_[slot] = credit - 1;
      claimed = credit == 0 && atomicCAS(states_ + slot, state, state + kVersionStep) == state;
    }
    if (__any_sync(team(), claimed)) {
      __threadfence();
      for_each_unit([&](int unit) { cached[unit] = to[unit]; });
      __threadfence();
      __syncwarp(team());
      if (claimed) atomicExch(states_ + slot, (state / kVersionStep + 2) * kVersionStep + lap);
    }
    return false;
  }

  const Unit* const* shards_;
  Unit* slots_;
  Word* states_;
  unsigned char* credits_;
  Word* counts_;
};

}  // namespace tael::gpu
