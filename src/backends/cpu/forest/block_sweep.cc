// Sweeps a vector of rows through each split, in two comparisons and a blend.

#include "backends/cpu/forest/block_sweep.h"

#include "backends/cpu/simd_targets.h"

#undef HWY_TARGET_INCLUDE
#define HWY_TARGET_INCLUDE "backends/cpu/forest/block_sweep.cc"
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

HWY_BEFORE_NAMESPACE();
namespace tael::cpu::forest::HWY_NAMESPACE {
#if TAEL_HAS_VECTORS
namespace hn = hwy::HWY_NAMESPACE;

constexpr hn::ScalableTag<Code> kTag;
using Bytes = hn::Vec<decltype(kTag)>;
constexpr int kLanes = sizeof(Bytes);

HWY_INLINE Bytes broadcast(Repeated byte) {
  return hn::BitCast(kTag, hn::Set(hn::ScalableTag<Repeated>(), byte));
}

// `to` where state == from and codes > limit, and `state` elsewhere.
HWY_INLINE Bytes move_right(Bytes state, Bytes from, Bytes codes, Bytes limit, Bytes to) {
#if HWY_TARGET == HWY_AVX3
  // Highway has no comparison under a mask.
  const __mmask64 moves =
      _mm512_mask_cmpeq_epi8_mask(hn::Lt(limit, codes).raw, state.raw, from.raw);
  return Bytes{_mm512_mask_mov_epi8(state.raw, moves, to.raw)};
#else
  return hn::IfThenElse(hn::And(hn::Eq(state, from), hn::Gt(codes, limit)), to, state);
#endif
}

// Sweeps kTrees of a team, from `first`, over kVectors vectors of rows. Their states fill the
// registers. The vectors' codes are `code_gap` apart, and their exits `exit_gap`.
template <int kTrees, int kVectors, bool kMasked>
HWY_INLINE void sweep_trees(const BlockLayout& layout, const Team& team, int first,
                            const Code* codes, size_t code_gap, Exit* exits, size_t exit_gap) {
  Bytes states[kTrees * kVectors];
#pragma GCC unroll 16
  for (Bytes& state : states) state = hn::Zero(kTag);

  Bytes to = hn::Zero(kTag);
  for (int32_t at = team.first_step; at < team.first_step + team.step_count; ++at) {
    const TeamStep& step = layout.steps[at];
    to = hn::Add(to, hn::Set(kTag, 1));
#pragma GCC unroll 8
    for (int tree = 0; tree < kTrees; ++tree) {
      const size_t offset = step.offset[first + tree];
      const Bytes limit = broadcast(step.limit[first + tree]);
      const Bytes from = broadcast(step.exit[first + tree]);
#pragma GCC unroll 2
      for (int vector = 0; vector < kVectors; ++vector) {
        Bytes column = hn::Load(kTag, codes + vector * code_gap + offset);
        if (kMasked) column = hn::And(column, broadcast(layout.masks[at][first + tree]));
        Bytes& state = states[tree * kVectors + vector];
        state = move_right(state, from, column, limit, to);
      }
    }
  }

#pragma GCC unroll 16
  for (int i = 0; i < kTrees * kVectors; ++i) {
    Exit* target = exits + team.trees[first + i / kVectors] * kBlockRows + i % kVectors * exit_gap;
    hn::Store(states[i], kTag, reinterpret_cast<Code*>(target));
  }
}

template <bool kMasked>
void sweep_team(const BlockLayout& layout, const Team& team, const Tile& tile) {
  for (int row = 0; row < tile.rows; row += 2 * kLanes) {
    const Code* codes = tile.codes + row / kBlockRows * tile.block_codes + row % kBlockRows;
    Exit* exits = tile.exits + row / kBlockRows * kBlockExits + row % kBlockRows;
    if (tile.rows - row <= kLanes) {
      sweep_trees<kTeamSize, 1, kMasked>(layout, team, 0, codes, 0, exits, 0);
    } else if constexpr (kLanes == kBlockRows) {
      sweep_trees<kTeamSize, 2, kMasked>(layout, team, 0, codes, tile.block_codes, exits,
                                         kBlockExits);
    } else {
      for (int first = 0; first < kTeamSize; first += kTeamSize / 2)
        sweep_trees<kTeamSize / 2, 2, kMasked>(layout, team, first, codes, kLanes, exits, kLanes);
    }
  }
}

void sweep(const BlockLayout& layout, const BlockChunk& chunk, const Tile& tile) {
  for (const Team& team : chunk.teams) {
    if (layout.masks.empty())
      sweep_team<false>(layout, team, tile);
    else
      sweep_team<true>(layout, team, tile);
  }
}

constexpr BlockSweep kSweep = sweep;
#else
constexpr BlockSweep kSweep = nullptr;
#endif
}  // namespace tael::cpu::forest::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace tael::cpu::forest {

BlockSweep block_sweep_for(Isa isa) { return *TAEL_FOR_ISA(isa, kSweep); }

}  // namespace tael::cpu::forest
#endif
