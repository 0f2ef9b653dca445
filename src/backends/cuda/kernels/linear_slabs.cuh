#pragma once

// A product with few tiles on Hopper's tensor cores, with the bits and the weights of
// linear_cores.cuh. Such a product takes a microsecond or two, so it is built to do little once its
// input is ready. The weights and all addresses are fetched or worked out while the kernel before
// still runs, and the epilogue's loads while the sums are made.
//
// Two warpgroups bring slabs of both operands to a ring, which often holds the whole depth. One
// more multiplies for every 64 rows. All of them then share the finishing.

#include "barrier.cuh"
#include "panel_copier.cuh"
#include "warpgroup_steps.cuh"

namespace tael::gpu {

// A tile has kRows x kColumns results. With fewer than 64 rows, a step takes whatever follows them
// in shared memory for the rest, and drops those sums. kMapped says that x will be MappedRows.
template <class Element, int kDepth, int kWidth, int kRows, int kColumns, int kSlabPanels,
          int kStages, bool kMapped, int kSharedBytes>
class LinearBySlabs {
 public:
  __forceinline__ LinearBySlabs(const uint4* weights, void* scratch)
      : weights_(reinterpret_cast<const PanelLine*>(weights)),
        shared_(*static_cast<Shared*>(scratch)) {
    if (threadIdx.x != kCopiers) return;
    for (Barrier& barrier : shared_.filled) barrier.open(kMapped ? kSlabPanels : kCopiers);
    if constexpr (kSlabs > kStages) {
      for (Barrier& barrier : shared_.emptied) barrier.open(kMultipliers / kWarpSize);
    }
    if constexpr (kMapped) fence_plain_accesses();
  }

  template <class X, class Finish, class Put, class Await>
  __forceinline__ void run(Share blocks, Index rows, const X& x, const Finish& finish,
                           const Put& put, const Await& await_inputs) {
    const bool copies = warpgroup() < kCopiers / kGroupThreads;
    for (Index index = blocks.index; index < count_tiles<kWidth, kRows, kColumns>(rows);
         index += blocks.count, ++tiles_done_) {
      const Tile tile = find_tile<kWidth, kRows, kColumns>(index, rows);
      if (kMapped && tiles_done_ > 0) fence_plain_accesses();
      __syncthreads();
      if (copies)
        copy_slabs(tile, x, await_inputs);
      else
        await_inputs();
      const Finisher<Finish> finisher(tile, finish);
      if (!copies) multiply();
      __syncthreads();
      finisher.put_results(shared_.sums, put);
    }
  }

 private:
  static constexpr int kCopiers = 2 * kGroupThreads;
  static constexpr int kMultipliers = ceil_div(kRows, 64) * kGroupThreads;
  static constexpr int kSteps = ceil_div(kDepth * sizeof(Element), kPanelLineBytes / kPanelSteps);
  static constexpr int kPanels = ceil_div(kSteps, kPanelSteps);
  static constexpr int kSlabs = ceil_div(kPanels, kSlabPanels);
  static constexpr int kSlabSteps = kSlabPanels * kPanelSteps;

  using Sum = SumOf<Element>;
  using SumLine = Sum[kColumns | 16];  // This length keeps two rows in different banks.

  struct Stage {
    PanelLine rows[kSlabPanels][kRows];
    PanelLine weights[kSlabPanels][kColumns];
  };
  struct Shared {
    union {
      Stage stages[kStages];
      SumLine sums[kRows];
    };
    Barrier filled[kStages];
    Barrier emptied[kStages];
  };
  static_assert(kThreads == kCopiers + kMultipliers && kStages <= kSlabs);
  // A stage is freed one slab late. A barrier tells only its last two phases apart, so a warp's
  // next panel may not be more than one round of the ring ahead.
  static_assert(kStages == kSlabs ||
                (kStages > 2 && kStages * kSlabPanels >= kCopiers / kWarpSize));
  static_assert(sizeof(Shared) + (kRows < 64 ? 64 - kRows : 0) * kPanelLineBytes <= kSharedBytes);

  // A thread's share of a tile: a few neighbouring columns of a few rows. Making it starts the
  // epilogue's loads.
  template <class Finish>
  class Finisher {
   public:
    __forceinline__ Finisher(const Tile& tile, const Finish& finish) {
      const Index column =
          static_cast<Index>(tile.first_column + min(own_column(), tile.columns - kPack)) / kPack *
          kPack;
      const bool has_columns = own_column() < tile.columns && own_row(0) < kRowStep;
      unrolled<kOwn>([&](int r) {
        is_real_[r] = has_columns && own_row(r) < tile.rows;
        elements_[r] = (tile.first_row + min(own_row(r), tile.rows - 1)) * kWidth + column;
        pin(elements_[r]);
        if (kRows < kRowStep && own_row(0) >= kRows) return;
        unrolled<kPack>([&](int c) { held_[r][c].hold(finish(elements_[r] + c, column + c)); });
      });
    }

    template <class Put>
    __forceinline__ void put_results(const SumLine* sums, const Put& put) const {
      if (!is_real_[0]) return;
      Pack<float, kPack> results[kOwn];
      unrolled<kOwn>([&](int r) {
        const auto bare = *reinterpret_cast<const Pack<Sum, kPack>*>(
            &sums[min(own_row(r), kRows - 1)][own_column()]);
        unrolled<kPack>([&](int c) { results[r].at[c] = held_[r][c].value(bare.at[c]); });
      });
      unrolled<kOwn>([&](int r) {
        if (is_real_[r]) put(elements_[r], results[r]);
      });
    }

   private:
    static constexpr int kWanted = ceil_div(kRows * kColumns, kThreads);
    static constexpr int kPack = kWanted > 2 && kWidth % 4 == 0   ? 4
                                 : kWanted > 1 && kWidth % 2 == 0 ? 2
                                                                  : 1;
    static constexpr int kRowThreads = kColumns / kPack;
    static constexpr int kRowStep = kThreads / kRowThreads;
    static constexpr int kOwn = ceil_div(kRows, kRowStep);

    static int own_column() { return threadIdx.x % kRowThreads * kPack; }
    static int own_row(int r) { return threadIdx.x / kRowThreads + r * kRowStep; }

    bool is_real_[kOwn];
    Index elements_[kOwn];
    Held<decltype((*static_cast<const Finish*>(nullptr))(0, 0))> held_[kOwn][kPack];
  };

  // Each tile starts at the first stage, so the stages differ in how many slabs they take.
  static int slabs_through(int stage) { return kSlabs / kStages + (stage < kSlabs % kStages); }

  __forceinline__ void await_free_stage(unsigned slab) const {
    const int stage = slab % kStages;
    shared_.emptied[stage].await(tiles_done_ * (slabs_through(stage) - 1) + slab / kStages - 1);
  }

  __forceinline__ const PanelLine* weights_of(const Tile& tile, unsigned panel) const {
    return weights_ + (1LL * panel * panel_lines(kWidth) + tile.first_column);
  }

  // In both of these, columns past the edge keep what they held, and their sums are dropped.

  // By the copy engine, for which the warps take the panels in turn.
  template <class Await>
  __forceinline__ void copy_slabs(const Tile& tile, const MappedRows& x,
                                  const Await& await_inputs) const {
    const auto for_own_panels = [](int first_slab, int end_slab, const auto& visit) {
#pragma unroll 1
      for (unsigned panel = first_slab * kSlabPanels + warp();
           lane() == 0 && panel < end_slab * kSlabPanels; panel += kCopiers / kWarpSize)
        visit(panel, panel / kSlabPanels % kStages);
    };
    const auto copy_weights = [&](unsigned panel, int stage) {
      Barrier& filled = shared_.filled[stage];
      if (kPanels % kSlabPanels != 0 && panel >= kPanels) return filled.arrive();
      const int bytes = panel_lines(tile.columns) * kPanelLineBytes;
      filled.arrive_expecting(bytes + kRows * kPanelLineBytes);
      filled.copy(shared_.stages[stage].weights[panel % kSlabPanels], weights_of(tile, panel),
                  bytes);
    };
    const auto copy_rows = [&](unsigned panel, int stage) {
      if (kPanels % kSlabPanels == 0 || panel < kPanels)
        shared_.filled[stage].copy_box(shared_.stages[stage].rows[panel % kSlabPanels], x.map,
                                       panel * kPanelLineBytes, tile.first_row);
    };
    if (threadIdx.x == 0) prefetch(x.map);
    for_own_panels(0, kStages, copy_weights);
    await_inputs();
    for_own_panels(0, kStages, copy_rows);
    for_own_panels(kStages, kSlabs, [&](unsigned panel, int stage) {
      await_free_stage(panel / kSlabPanels);
      copy_weights(panel, stage);
      copy_rows(panel, stage);
    });
    __syncwarp();
  }

  // By the threads, which start sooner.
  template <class X, class Await>
  __forceinline__ void copy_slabs(const Tile& tile, const X& x, const Await& await_inputs) const {
    constexpr int kPanelThreads = kCopiers / kSlabPanels;
    const int panel = threadIdx.x / kPanelThreads;
    const int unit = threadIdx.x % kPanelThreads;
    const int units = panel_lines(tile.columns) * kLineUnits;
    const uint4* const own = reinterpret_cast<const uint4*>(weights_of(tile, panel)) + unit;
    const auto copy_weights = [&](int slab, int stage) {
      if (kPanels % kSlabPanels != 0 && slab * kSlabPanels + panel >= kPanels) return;
      uint4* const to = reinterpret_cast<uint4*>(shared_.stages[stage].weights[panel]) + unit;
      const uint4* const from = own + 1LL * slab * kSlabPanels * panel_lines(kWidth) * kLineUnits;
      unrolled<ceil_div(kColumns * kLineUnits, kPanelThreads)>([&](int j) {
        if (j * kPanelThreads + unit < units)
          start_copy(to + j * kPanelThreads, from + j * kPanelThreads);
      });
    };
    unrolled<kStages>([&](int slab) { copy_weights(slab, slab); });

    const auto rows = copier_of_rows<Element, kDepth, kCopiers, kRows>(x, tile);
    const auto copy_rows = [&](int slab, int stage) {
      rows.start(slab * kSlabPanels, shared_.stages[stage].rows);
      shared_.filled[stage].arrive_after_copies();
    };
    await_inputs();
    unrolled<kStages>([&](int slab) { copy_rows(slab, slab); });
#pragma unroll 1
    for (unsigned slab = kStages; slab < kSlabs; ++slab) {
      await_free_stage(slab);
      copy_weights(slab, slab % kStages);
      copy_rows(slab, slab % kStages);
    }
  }

  template <int kCount>
  __forceinline__ void start_slab(unsigned slab, int first_row, Sum* sums) const {
    const int stage = slab % kStages;
    const Stage& operands = shared_.stages[stage];
    const StepOperand rows = describe_lines(operands.rows[0] + first_row);
    const StepOperand weights = describe_lines(operands.weights[0]);
    shared_.filled[stage].await(tiles_done_ * slabs_through(stage) + slab / kStages);
    if constexpr (!kMapped) fence_plain_accesses();
    begin_warpgroup_steps();
    unrolled<kCount>([&](int step) {
      const int panel = step / kPanelSteps;
      start_warpgroup_step<Element, kColumns>(rows.step(step % kPanelSteps, panel * kRows),
                                              weights.step(step % kPanelSteps, panel * kColumns),
                                              sums);
    });
    commit_warpgroup_steps();
  }

  // Leaves the tile's sums in shared memory.
  __forceinline__ void multiply() const {
    const int first_row = kRows > 64 ? 64 * (warpgroup() - kCopiers / kGroupThreads) : 0;
    Sum sums[kColumns / 2] = {};
    unrolled<kColumns / 2>([&](int j) { pin(sums[j]); });
#pragma unroll(kSlabs > kStages ? 1 : kSlabs)
    for (unsigned slab = 0; slab + 1 < kSlabs; ++slab) {
      start_slab<kSlabSteps>(slab, first_row, sums);
      if constexpr (kSlabs > kStages) {
        await_warpgroup_steps<1>();
        if (slab > 0 && slab - 1 + kStages < kSlabs && lane() == 0)
          shared_.emptied[(slab - 1) % kStages].arrive();
      }
    }
    start_slab<kSteps - (kSlabs - 1) * kSlabSteps>(kSlabs - 1, first_row, sums);
    await_warpgroup_steps<0>();
    unrolled<kColumns / 2>([&](int j) { pin(sums[j]); });

    // The sums take the place of the operands, which other warps may still be reading.
    asm volatile("bar.sync 1, %0;" ::"n"(kMultipliers) : "memory");
    unrolled<2>([&](int half) {
      const int row = first_row + 16 * (warp() % 4) + lane() / 4 + 8 * half;
      if (kRows < 64 && row >= kRows) return;
      unrolled<kColumns / 16>([&](int group) {
        const Sum* const own = sums + 8 * group + 2 * half;
        store(&shared_.sums[row][16 * group + 4 * (lane() % 4)],
              Pack<Sum, 4>{own[0], own[1], own[4], own[5]});
      });
    });
  }

  const PanelLine* const weights_;
  Shared& shared_;
  unsigned tiles_done_ = 0;
};

}  // namespace tael::gpu
