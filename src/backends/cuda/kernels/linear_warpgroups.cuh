#pragma once

// A product with many rows on Hopper's tensor cores, with the bits and the weights of
// linear_cores.cuh. A block stays for many tiles. One of its three warpgroups keeps a ring of
// panels full, running ahead from each tile into the next. The other two multiply the panels as
// they arrive, and finish their results from registers.
//
// The two either share each tile or take turns at whole tiles. Taking turns keeps the tensor cores
// busy while a tile is finished. Sharing allows a tile twice as large, which fetches less.

#include "barrier.cuh"
#include "panel_copier.cuh"
#include "warpgroup_steps.cuh"

namespace tael::gpu {

// A warpgroup computes kRowTiles times 64 rows of kColumns columns. kMapped says that x will be
// MappedRows; any other is copied piece by piece.
template <class Element, int kDepth, int kWidth, int kRowTiles, int kColumns, bool kTakeTurns,
          int kStages, bool kMapped>
class LinearByWarpgroups {
 public:
  // Starts fetching the first weights.
  __forceinline__ LinearByWarpgroups(Share blocks, Index rows, const uint4* weights, void* ring)
      : blocks_(blocks),
        rows_(rows),
        weights_(reinterpret_cast<const PanelLine*>(weights)),
        ring_(*static_cast<Ring*>(ring)) {
    if (leads_fetching()) {
      for (Barrier& barrier : ring_.filled) barrier.open(kMapped ? 1 : kGroupThreads + 1);
      for (Barrier& barrier : ring_.emptied) barrier.open(kTakeTurns ? 4 : 8);
      fence_plain_accesses();
      for (int panel = 0; panel < kEarlyPanels && blocks.index < tiles(); ++panel)
        fetch_weights(tile_at(blocks.index), panel, panel);
    }
    __syncthreads();
  }

  template <class X, class Finish, class Put>
  __forceinline__ void run(const X& x, const Finish& finish, const Put& put,
                           void* /*scratch*/) const {
    if (warpgroup() == 2) {
      if constexpr (kSharesRegisters) lower_registers_to<kFetcherRegisters>();
      keep_ring_full(x);
    } else {
      if constexpr (kSharesRegisters) raise_registers_to<(504 - kFetcherRegisters) / 2>();
      compute_tiles(finish, put);
    }
  }

 private:
  static constexpr int kGroupRows = 64 * kRowTiles;
  static constexpr int kRows = kTakeTurns ? kGroupRows : 2 * kGroupRows;
  static constexpr int kPanels = ceil_div(kDepth * sizeof(Element), kPanelLineBytes);
  static constexpr int kEarlyPanels = kStages < kPanels ? kStages : kPanels;
  static constexpr bool kSharesRegisters = kRowTiles * kColumns >= 192;
  static constexpr int kFetcherRegisters = kMapped ? 40 : kRows <= 128 ? 56 : 88;

  using Sums = SumOf<Element>[kRowTiles][kColumns / 2];

  struct Stage {
    PanelLine weights[kColumns];
    PanelLine rows[1][kRows];
  };
  struct Ring {
    Stage stages[kStages];
    Barrier filled[kStages];
    Barrier emptied[kStages];
  };

  __forceinline__ Index tiles() const { return count_tiles<kWidth, kRows, kColumns>(rows_); }
  __forceinline__ Tile tile_at(Index index) const {
    return find_tile<kWidth, kRows, kColumns>(index, rows_);
  }

  static bool leads_fetching() { return threadIdx.x == 2 * kGroupThreads; }

  // Columns past the edge keep what they held, and their sums are dropped.
  __forceinline__ void fetch_weights(const Tile& tile, int panel, int stage) const {
    const int bytes = panel_lines(tile.columns) * kPanelLineBytes;
    Barrier& filled = ring_.filled[stage];
    filled.arrive_expecting(bytes + (kMapped ? sizeof(Stage::rows) : 0));
    filled.copy(ring_.stages[stage].weights,
                weights_ + static_cast<long long>(panel) * panel_lines(kWidth) + tile.first_column,
                bytes);
  }

  __forceinline__ auto row_fetcher(const MappedRows& x, const Tile& tile) const {
    return [&, row = tile.first_row](int panel, int stage) {
      ring_.filled[stage].copy_box(ring_.stages[stage].rows, x.map, panel * kPanelLineBytes, row);
    };
  }

  template <class X>
  __forceinline__ auto row_fetcher(const X& x, const Tile& tile) const {
    return [&, copier = copier_of_rows<Element, kDepth, kGroupThreads, kRows>(x, tile)](int panel,
                                                                                        int stage) {
      copier.start(panel, ring_.stages[stage].rows);
      ring_.filled[stage].arrive_after_copies();
    };
  }

  // `turn` counts the panels that have gone through the ring.
  template <class X>
  __forceinline__ void keep_ring_full(const X& x) const {
    if (kMapped && !leads_fetching()) return;
    unsigned turn = 0;
    for (Index index = blocks_.index; index < tiles(); index += blocks_.count) {
      const Tile tile = tile_at(index);
      const auto fetch_rows = row_fetcher(x, tile);
#pragma unroll 1
      for (int panel = 0; panel < kPanels; ++panel, ++turn) {
        const int stage = turn % kStages;
        if (turn >= kStages) ring_.emptied[stage].await(turn / kStages - 1);
        if (turn >= kEarlyPanels && leads_fetching()) fetch_weights(tile, panel, stage);
        fetch_rows(panel, stage);
      }
    }
    commit_copies();
    await_copies<0>();
  }

  template <int kGroup>
  static void await_turn() {
    asm volatile("bar.sync %0, %1;" ::"n"(1 + kGroup), "n"(2 * kGroupThreads) : "memory");
  }
  template <int kGroup>
  static void give_turn() {
    asm volatile("bar.arrive %0, %1;" ::"n"(1 + kGroup), "n"(2 * kGroupThreads) : "memory");
  }

  template <class Finish, class Put>
  __forceinline__ void compute_tiles(const Finish& finish, const Put& put) const {
    const int own = warpgroup();
    const int first_row = kTakeTurns ? 0 : own * kGroupRows;
    for (unsigned count = kTakeTurns ? own : 0;; count += kTakeTurns ? 2 : 1) {
      const Index index = blocks_.index + count * blocks_.count;
      if (index >= tiles()) break;
      // A barrier tells only its last two phases apart, so a group may not look ahead of the other.
      if (kTakeTurns && count > 0) own == 0 ? await_turn<0>() : await_turn<1>();
      Sums sums = {};
      multiply(count * kPanels, first_row, sums, [&] {
        if (kTakeTurns && index + blocks_.count < tiles())
          own == 0 ? give_turn<1>() : give_turn<0>();
      });
      finish_sums(tile_at(index), first_row, sums, finish, put);
    }
  }

  // Calls pass_turn() once the last step has been started.
  template <class PassTurn>
  __forceinline__ void multiply(unsigned turn, int first_row, Sums& sums,
                                const PassTurn& pass_turn) const {
    const auto pin_sums = [&] {
      unrolled<kRowTiles>([&](int t) { unrolled<kColumns / 2>([&](int j) { pin(sums[t][j]); }); });
    };
    const auto free_last_stage = [&] {
      if (lane() == 0) ring_.emptied[(turn - 1) % kStages].arrive();
    };

    pin_sums();
#pragma unroll 1
    for (int panel = 0; panel < kPanels; ++panel, ++turn) {
      const Stage& stage = ring_.stages[turn % kStages];
      ring_.filled[turn % kStages].await(turn / kStages);
      if (!kMapped) fence_plain_accesses();
      begin_warpgroup_steps();
      unrolled<kPanelSteps>([&](int step) {
        unrolled<kRowTiles>([&](int t) {
          start_warpgroup_step<Element, kColumns>(
              describe_lines(stage.rows[0] + first_row).step(step, 64 * t),
              describe_lines(stage.weights).step(step), sums[t]);
        });
      });
      commit_warpgroup_steps();
      await_warpgroup_steps<1>();
      if (panel > 0) free_last_stage();
    }
    pass_turn();
    await_warpgroup_steps<0>();
    free_last_stage();
    pin_sums();
  }

  // Of each 16 columns, a lane has four neighbours in two rows. It finishes several such before it
  // stores any, so that the epilogue's loads overlap.
  template <class Finish, class Put>
  static __forceinline__ void finish_sums(const Tile& tile, int first_row, const Sums& sums,
                                          const Finish& finish, const Put& put) {
    constexpr int kPack = kWidth % 4 == 0 ? 4 : kWidth % 2 == 0 ? 2 : 1;
    constexpr int kGroups = kColumns % 64 == 0 && kRowTiles * kColumns >= 128 ? 4 : 2;
    constexpr int kLanePacks = 4 / kPack;
    constexpr int kAtOnce = 2 * kGroups * kLanePacks;

    const auto finish_some = [&](int t, int first_group) {
      const auto row_of = [&](int i) {
        return first_row + 64 * t + 16 * (warp() % 4) + lane() / 4 + i % 2 * 8;
      };
      const auto group_of = [&](int i) { return first_group + i / 2 / kLanePacks; };
      const auto part_of = [&](int i) { return i / 2 % kLanePacks * kPack; };
      const auto column_of = [&](int i) {
        return 16 * group_of(i) + 4 * (lane() % 4) + part_of(i);
      };
      const auto is_real = [&](int i) {
        return row_of(i) < tile.rows && (kWidth % kColumns == 0 || column_of(i) < tile.columns);
      };
      // What lies past an edge repeats the last row or the last columns, and is not stored.
      const auto real_column = [&](int i) {
        const int own =
            kWidth % kColumns == 0 ? column_of(i) : min(column_of(i), tile.columns - kPack);
        return static_cast<Index>(tile.first_column + own) / kPack * kPack;
      };
      const auto element = [&](int i) {
        return (tile.first_row + min(row_of(i), tile.rows - 1)) * kWidth + real_column(i);
      };

      Pack<float, kPack> results[kAtOnce];
      unrolled<kAtOnce>([&](int i) {
        unrolled<kPack>([&](int c) {
          const int part = part_of(i) + c;
          results[i].at[c] = finish(element(i) + c, real_column(i) + c)(
              sums[t][8 * group_of(i) + part / 2 * 4 + i % 2 * 2 + part % 2]);
        });
      });
      unrolled<kAtOnce>([&](int i) {
        if (is_real(i)) put(element(i), results[i]);
      });
    };
    unrolled<kRowTiles>([&](int t) {
      unrolled<kColumns / 16 / kGroups>([&](int turn) { finish_some(t, turn * kGroups); });
    });
  }

  Share blocks_;
  Index rows_;
  const PanelLine* weights_;
  Ring& ring_;
};

}  // namespace tael::gpu
