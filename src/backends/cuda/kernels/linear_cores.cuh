#pragma once

// A product on the tensor cores. A block takes a tile of the output through all of k, with slabs of
// both operands flowing through shared memory. Every sum is one chain of steps with k ascending,
// whatever the tile, so a row's bits do not depend on the batch.
//
// The weights are whole panels as shared memory has them, one after another, padded with zeros.

#include "panel_copier.cuh"

namespace tael::gpu {

// Each of kColumnWarps x kRowWarps warps computes kWarpTiles times 16 columns of kWarpRows rows;
// any other warps only fetch and finish. With one stage, a slab must hold the whole depth. A tile
// is expected to have kUsualRows real rows, which sets only how far loops are unrolled.
template <class Element, int kDepth, int kWidth, int kColumnWarps, int kWarpTiles, int kRowWarps,
          int kWarpRows, int kSlabPanels, int kStages, int kUsualRows>
class LinearByCores {
 public:
  // Starts fetching the first weights, to `weight_slabs`.
  __forceinline__ LinearByCores(Share blocks, Index rows, const uint4* weights, void* weight_slabs)
      : blocks_(blocks),
        rows_(rows),
        weights_(weights),
        weight_slabs_(static_cast<WeightSlab*>(weight_slabs)) {
    if (blocks.index < tiles()) fetch_first_weights(tile_at(blocks.index));
  }

  // `scratch` holds the slabs of x and later the tile's sums, which
  // may run on into the weights' slabs.
  template <class X, class Finish, class Put>
  __forceinline__ void run(const X& x, const Finish& finish, const Put& put, void* scratch) const {
    for (Index index = blocks_.index; index < tiles(); index += blocks_.count) {
      const Tile tile = tile_at(index);
      if (index != blocks_.index) {
        __syncthreads();
        fetch_first_weights(tile);
      }
      const Index corner = tile.first_row * kWidth + tile.first_column;
      const int own_row = min(static_cast<int>(threadIdx.x / kColumns), tile.rows - 1);
      const int own_column = min(static_cast<int>(threadIdx.x % kColumns), tile.columns - 1);
      const Index own = corner + own_row * kWidth + own_column;
      const auto early_finish = finish(own, tile.first_column + own_column);

      Sums sums = {};
      multiply(tile, x, static_cast<RowSlab*>(scratch), sums);
      __syncthreads();

      // The sums go through shared memory, so that the epilogue is a loop and a warp writes lines.
      SumRows& staged = *static_cast<SumRows*>(scratch);
      if (computes()) {
        unrolled<kWarpTiles>([&](int t) {
          unrolled<kWarpRows / 2>([&](int j) {
            staged[first_own_row() + row_of_sum(j)]
                  [first_own_column(t) + column_on_line(column_of_sum(j))] = sums[t][j];
          });
        });
      }
      __syncthreads();
      if (kUsualRows * kColumns <= kThreads && tile.rows * kColumns <= kThreads) {
        if (own_row * kColumns + own_column == threadIdx.x)
          put(own, early_finish(staged[own_row][own_column]));
      } else {
        finish_tile<kWidth, kColumns, kUsualRows>(tile, staged, finish, put);
      }
    }
  }

 private:
  static constexpr int kColumns = 16 * kColumnWarps * kWarpTiles;
  static constexpr int kRows = kRowWarps * kWarpRows;
  static constexpr int kUnitDepth = sizeof(uint4) / sizeof(Element);
  static constexpr int kPanels = ceil_div(kDepth, kLineUnits* kUnitDepth);
  static constexpr int kSlabs = ceil_div(kPanels, kSlabPanels);
  static constexpr int kAhead = kStages > 1 ? kStages - 1 : 1;

  static_assert(kStages > 1 || kSlabs == 1);

  using Sum = SumOf<Element>;
  using Sums = Sum[kWarpTiles][kWarpRows / 2];
  using SumRows = Sum[kRows][kColumns + 4];
  using WeightSlab = PanelLine[kSlabPanels][kColumns];
  using RowSlab = PanelLine[kSlabPanels][kRows];

  __forceinline__ Index tiles() const { return count_tiles<kWidth, kRows, kColumns>(rows_); }

  __forceinline__ Tile tile_at(Index index) const {
    return find_tile<kWidth, kRows, kColumns>(index, rows_);
  }

  static bool computes() { return warp() < kColumnWarps * kRowWarps; }
  static int first_own_row() { return warp() / kColumnWarps * kWarpRows; }
  static int first_own_column(int t) { return 16 * (t * kColumnWarps + warp() % kColumnWarps); }

  __forceinline__ auto weight_fetcher(const Tile& tile) const {
    const PanelCopier<uint4, kThreads, kColumns, kPanels * kLineUnits,
                      1LL * panel_lines(kWidth) * kLineUnits, true>
        copier(weights_ + tile.first_column * kLineUnits, kLineUnits, panel_lines(tile.columns));
    return [=, slabs = weight_slabs_](int slab) {
      copier.start(slab * kSlabPanels, slabs[slab % kStages]);
    };
  }

  // They join the group of copies that the first slab of x closes.
  __forceinline__ void fetch_first_weights(const Tile& tile) const {
    const auto fetch_weights = weight_fetcher(tile);
#pragma unroll 1
    for (int slab = 0; slab < min(kAhead, kSlabs); ++slab) fetch_weights(slab);
  }

  template <class X>
  static __forceinline__ auto row_fetcher(const Tile& tile, const X& x) {
    if constexpr (requires { x.data; }) {
      const auto copier = copier_of_rows<Element, kDepth, kThreads, kRows>(x, tile);
      return [=](int slab, RowSlab& to) { copier.start(slab * kSlabPanels, to); };
    } else {
      return [&](int slab, RowSlab& to) { read_rows(tile, x, slab, to); };
    }
  }

  template <class Read>
  static __forceinline__ void read_rows(const Tile& tile, const Read& x, int slab, RowSlab& to) {
    constexpr int kLineWords = 4 * kLineUnits;
    constexpr int kRowWords = kSlabPanels * kLineWords;
    const auto read = [&](unsigned i) {
      constexpr int kWordDepth = 4 / sizeof(Element);
      Pack<Element, kWordDepth> word;
      unrolled<kWordDepth>([&](int j) {
        word.at[j] = read_padded<kDepth>(x, tile.first_row + i / kRowWords,
                                         (slab * kRowWords + i % kRowWords) * kWordDepth + j);
      });
      return math::reinterpret<unsigned>(word);
    };
    deal<kUsualRows * kRowWords, 4>(tile.rows * kRowWords, read, [&](unsigned i, unsigned word) {
      const unsigned at = i % kRowWords;
      *piece_of<unsigned>(to[at / kLineWords], i / kRowWords, at % kLineWords) = word;
    });
  }

  static __forceinline__ void add_panel(PanelLine* weights, PanelLine* x, Sums& sums) {
#pragma unroll
    for (int step = 0; step < kPanelSteps; step += 2) {
      uint4 w[kWarpTiles][2];
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) {
#pragma unroll
        for (int s = 0; s < 2; ++s) {
          w[t][s] = load_matrices(
              unit_of(weights, first_own_column(t) + lane() % 16, 2 * (step + s) + lane() / 16));
        }
      }
#pragma unroll
      for (int row = 0; row < kWarpRows; row += 8) {
        const uint4 two_steps =
            load_matrices(unit_of(x, first_own_row() + row + lane() % 8, 2 * step + lane() / 8));
#pragma unroll
        for (int t = 0; t < kWarpTiles; ++t) {
          add_step<Element>(w[t][0], two_steps.x, two_steps.y, sums[t] + row / 2);
          add_step<Element>(w[t][1], two_steps.z, two_steps.w, sums[t] + row / 2);
        }
      }
    }
  }

  template <class X>
  __forceinline__ void multiply(const Tile& tile, const X& x, RowSlab* row_slabs,
                                Sums& sums) const {
    const auto fetch_rows = row_fetcher(tile, x);
    const auto fetch_weights = weight_fetcher(tile);
#pragma unroll 1
    for (int slab = 0; slab < kAhead; ++slab) {
      if (slab < kSlabs) fetch_rows(slab, row_slabs[slab]);
      commit_copies();
    }
    const auto fetch = [&](int slab) {
      if (kSlabs > kAhead && slab < kSlabs) {
        fetch_weights(slab);
        fetch_rows(slab, row_slabs[slab % kStages]);
      }
      commit_copies();
    };

#pragma unroll 1
    for (int slab = 0; slab < kSlabs; ++slab) {
      WeightSlab& weights = weight_slabs_[slab % kStages];
      RowSlab& rows = row_slabs[slab % kStages];
      await_copies<kAhead - 1>();
      __syncthreads();
      fetch(slab + kAhead);
      if (!computes()) continue;
#pragma unroll 8
      for (int panel = 0; panel < kSlabPanels; ++panel) {
        if (kPanels % kSlabPanels != 0 && slab * kSlabPanels + panel >= kPanels) break;
        add_panel(weights[panel], rows[panel], sums);
      }
    }
  }

  Share blocks_;
  Index rows_;
  const uint4* weights_;
  WeightSlab* weight_slabs_;
};

}  // namespace tael::gpu
