#pragma once

// A product with many rows on Hopper's tensor cores, with the bits and the weights of
// linear_cores.cuh. Two warpgroups multiply panels as they arrive in a ring of stages, and a third
// keeps the ring full: the weights through the copy engine, and x piece by piece. Fetching needs
// warps of its own because the fence before a multiplication waits for all of a thread's copies.

#include "barrier.cuh"
#include "panel_copier.cuh"

namespace tael::gpu {

// The two warpgroups lie side by side if kColumnGroups is 2, or else one above the other. Each
// computes kGroupTiles times 64 columns of kGroupRows rows.
template <class Element, int kDepth, int kWidth, int kColumnGroups, int kGroupTiles, int kGroupRows,
          int kStages>
class LinearByWarpgroups {
 public:
  // Starts fetching the first weights.
  __forceinline__ LinearByWarpgroups(Share blocks, Index rows, const uint4* weights, void* ring)
      : blocks_(blocks),
        rows_(rows),
        weights_(reinterpret_cast<const PanelLine*>(weights)),
        shared_(*static_cast<Shared*>(ring)) {
    if (fetches_weights()) {
      for (Barrier& barrier : shared_.filled) barrier.open(kFetchers + 1);
      for (Barrier& barrier : shared_.emptied) barrier.open(kMultipliers / kWarpSize);
    }
    if (blocks.index < tiles()) fetch_first_weights(tile_at(blocks.index), 0);
    __syncthreads();
  }

  template <class Piece, class Finish, class Put>
  __forceinline__ void run(NarrowRows<Piece> x, const Finish& finish, const Put& put,
                           void* /*scratch*/) const {
    unsigned turn = 0;  // The panels that have gone through the ring.
    for (Index index = blocks_.index; index < tiles(); index += blocks_.count, turn += kPanels) {
      const Tile tile = tile_at(index);
      if (index != blocks_.index) {
        __syncthreads();
        fetch_first_weights(tile, turn);
      }
      if (threadIdx.x < kMultipliers)
        multiply(turn);
      else
        keep_ring_full(tile, x, turn);
      __syncthreads();
      finish_tile<kWidth, kColumns, kRows>(tile, shared_.sums, finish, put);
    }
  }

 private:
  static constexpr int kGroupThreads = 4 * kWarpSize;
  static constexpr int kMultipliers = 2 * kGroupThreads;
  static constexpr int kFetchers = kThreads - kMultipliers;
  static constexpr int kColumns = 64 * kColumnGroups * kGroupTiles;
  static constexpr int kRows = 2 / kColumnGroups * kGroupRows;
  static constexpr int kPanels = ceil_div(kDepth * sizeof(Element), kPanelLineBytes);

  using Sum = SumOf<Element>;

  struct Stage {
    PanelLine weights[kColumns];
    PanelLine rows[1][kRows];
  };
  struct Shared {
    union {
      Stage stages[kStages];
      Sum sums[kRows][kColumns + 4];
    };
    Barrier filled[kStages];
    Barrier emptied[kStages];
  };

  __forceinline__ Index tiles() const { return count_tiles<kWidth, kRows, kColumns>(rows_); }
  __forceinline__ Tile tile_at(Index index) const {
    return find_tile<kWidth, kRows, kColumns>(index, rows_);
  }
  static bool fetches_weights() { return threadIdx.x == kMultipliers; }

  // The whole ring is free.
  __forceinline__ void fetch_first_weights(const Tile& tile, unsigned turn) const {
    if (fetches_weights()) {
      fence_plain_accesses();
      for (int panel = 0; panel < min(kStages, kPanels); ++panel)
        fetch_weights(tile, panel, (turn + panel) % kStages);
    }
    __syncwarp();
  }

  // Columns past the edge keep what they held, and their sums are dropped.
  __forceinline__ void fetch_weights(const Tile& tile, int panel, int stage) const {
    Barrier& filled = shared_.filled[stage];
    filled.arrive_expecting(tile.columns * kPanelLineBytes);
    filled.copy(shared_.stages[stage].weights,
                weights_ + static_cast<long long>(panel) * kWidth + tile.first_column,
                tile.columns * kPanelLineBytes);
  }

  template <class Piece>
  __forceinline__ void keep_ring_full(const Tile& tile, NarrowRows<Piece> x, unsigned turn) const {
    const auto copier = copier_of_rows<Element, kDepth, kFetchers, kRows>(x, tile);
#pragma unroll 1
    for (int panel = 0; panel < kPanels; ++panel, ++turn) {
      const int stage = turn % kStages;
      if (panel >= kStages) {
        shared_.emptied[stage].await(turn / kStages - 1);
        if (fetches_weights()) fetch_weights(tile, panel, stage);
      }
      copier.start(panel, shared_.stages[stage].rows);
      shared_.filled[stage].arrive_after_copies();
    }
  }

  // Leaves the tile's sums in shared memory.
  __forceinline__ void multiply(unsigned turn) const {
    const int group = threadIdx.x / kGroupThreads;
    const int first_column = group % kColumnGroups * kGroupTiles * 64;
    const int first_row = group / kColumnGroups * kGroupRows;
    Sum sums[kGroupTiles][kGroupRows / 2] = {};
    const auto pin_sums = [&] {
      unrolled<kGroupTiles>(
          [&](int t) { unrolled<kGroupRows / 2>([&](int j) { pin(sums[t][j]); }); });
    };
    const auto free_last_stage = [&] {
      if (lane() == 0) shared_.emptied[(turn - 1) % kStages].arrive();
    };

    pin_sums();
#pragma unroll 1
    for (int panel = 0; panel < kPanels; ++panel, ++turn) {
      const Stage& stage = shared_.stages[turn % kStages];
      shared_.filled[turn % kStages].await(turn / kStages);
      fence_plain_accesses();
      begin_warpgroup_steps();
      unrolled<kPanelSteps>([&](int step) {
        unrolled<kGroupTiles>([&](int t) {
          start_warpgroup_step<Element, kGroupRows>(
              describe_step(stage.weights + first_column + 64 * t, step),
              describe_step(stage.rows[0] + first_row, step), sums[t]);
        });
      });
      commit_warpgroup_steps();
      await_warpgroup_steps<1>();
      if (panel > 0) free_last_stage();
    }
    await_warpgroup_steps<0>();
    free_last_stage();
    pin_sums();

    asm volatile("bar.sync 1, %0;" ::"n"(kMultipliers)
                 : "memory");  // The other group reads no more.
    unrolled<kGroupTiles>([&](int t) {
      stage_sums(sums[t], shared_.sums + first_row, first_column + 64 * t + 16 * (warp() % 4));
    });
  }

  Share blocks_;
  Index rows_;
  const PanelLine* weights_;
  Shared& shared_;
};

}  // namespace tael::gpu
