#pragma once

// A product on the tensor cores. A block takes a tile of the output through all of k, with slabs of
// both operands flowing through shared memory. Every sum is one chain of steps with k ascending,
// whatever the tile, so a row's bits do not depend on the batch.
//
// The weights are transposed, and each column is padded with zeros to whole panels.

#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

// Dense rows of x that are already narrow, each a whole number of Pieces of 4, 8 or 16 bytes.
template <class Piece>
struct NarrowRows {
  const void* data;
};

// Each of kColumnWarps x kRowWarps warps computes kWarpTiles times 16 columns of kWarpRows rows;
// any other warps only fetch and finish. With one stage, a slab must hold the whole depth. A tile
// is expected to have kUsualRows real rows, which sets only how far loops are unrolled.
template <class Element, int kDepth, int kWidth, int kColumnWarps, int kWarpTiles, int kRowWarps,
          int kWarpRows, int kSlabPanels, int kStages, bool kByWarpgroups, int kUsualRows>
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
      const auto finish_at = [&](unsigned i) {
        const int column = min(static_cast<int>(i % kColumns), tile.columns - 1);
        return finish(corner + min(static_cast<int>(i / kColumns), tile.rows - 1) * kWidth + column,
                      tile.first_column + column);
      };
      const auto early_finish = finish_at(threadIdx.x);

      Sums sums = {};
      multiply(tile, x, static_cast<RowSlab*>(scratch), sums);
      __syncthreads();

      // The sums go through shared memory, so that the epilogue is a loop and a warp writes lines.
      SumRows& staged = *static_cast<SumRows*>(scratch);
      if (computes()) stage(sums, staged);
      __syncthreads();
      const auto sum_at = [&](unsigned i) { return staged[i / kColumns][i % kColumns]; };
      const auto put_at = [&](unsigned i, float result) {
        if (i % kColumns < tile.columns) put(corner + i / kColumns * kWidth + i % kColumns, result);
      };
      const unsigned count = tile.rows * kColumns;
      if (kUsualRows * kColumns <= kThreads && count <= kThreads) {
        if (threadIdx.x < count) put_at(threadIdx.x, early_finish(sum_at(threadIdx.x)));
      } else {
        deal<kUsualRows * kColumns, 16>(
            count, [&](unsigned i) { return finish_at(i)(sum_at(i)); }, put_at);
      }
    }
  }

 private:
  static constexpr int kColumns = 16 * kColumnWarps * kWarpTiles;
  static constexpr int kRows = kRowWarps * kWarpRows;
  static constexpr int kColumnTiles = ceil_div(kWidth, kColumns);
  static constexpr int kUnitDepth = sizeof(uint4) / sizeof(Element);
  static constexpr int kPanels = ceil_div(kDepth, kLineUnits* kUnitDepth);
  static constexpr int kSlabs = ceil_div(kPanels, kSlabPanels);
  static constexpr int kAhead = kStages > 1 ? kStages - 1 : 1;

  static_assert(kStages > 1 || kSlabs == 1);
  static_assert(!kByWarpgroups ||
                (kColumnWarps % 4 == 0 && kColumnWarps * kRowWarps * kWarpSize == kThreads));

  using Sum = typename SumOf<sizeof(Element) == 1>::Type;
  using Sums = Sum[kWarpTiles][kWarpRows / 2];
  using SumRows = Sum[kRows][kColumns + 4];
  using WeightSlab = PanelLine[kSlabPanels][kColumns];
  using RowSlab = PanelLine[kSlabPanels][kRows];

  struct Tile {
    Index first_row;
    int rows;
    int first_column;
    int columns;
  };

  __forceinline__ Index tiles() const { return (rows_ + kRows - 1) / kRows * kColumnTiles; }

  __forceinline__ Tile tile_at(Index index) const {
    const Index row = index / kColumnTiles * kRows;
    const int column = index % kColumnTiles * kColumns;
    return {row, static_cast<int>(min(rows_ - row, Index{kRows})), column,
            kWidth % kColumns == 0 ? kColumns : min(kWidth - column, kColumns)};
  }

  static bool computes() { return warp() < kColumnWarps * kRowWarps; }
  static int first_own_row() { return warp() / kColumnWarps * kWarpRows; }
  static int first_own_column(int t) { return 16 * (t * kColumnWarps + warp() % kColumnWarps); }

  // Deals out the kParts parts of each of a slab's first `lines` lines, as visit(panel, line,
  // part). The others keep what they held, and their sums are dropped.
  template <int kLines, int kParts, class Visit>
  static __forceinline__ void for_each_part(int slab, int lines, const Visit& visit) {
    constexpr int kCount = kSlabPanels * kLines * kParts;
#pragma unroll 8
    for (int first = 0; first < kCount; first += kThreads) {
      const unsigned i = first + threadIdx.x;
      const int panel = i / (kLines * kParts);
      const int line = i / kParts % kLines;
      if ((kCount % kThreads == 0 || i < kCount) && slab * kSlabPanels + panel < kPanels &&
          line < lines)
        visit(panel, line, i % kParts);
    }
  }

  __forceinline__ void fetch_weights(const Tile& tile, int slab) const {
    const uint4* const first =
        weights_ +
        (static_cast<long long>(tile.first_column) * kPanels + slab * kSlabPanels) * kLineUnits;
    for_each_part<kColumns, kLineUnits>(slab, tile.columns, [&](int panel, int column, int unit) {
      start_copy(unit_of(weight_slabs_[slab % kStages][panel], column, unit),
                 first + (column * kPanels + panel) * kLineUnits + unit);
    });
  }

  // They join the group of copies that the first slab of x closes.
  __forceinline__ void fetch_first_weights(const Tile& tile) const {
#pragma unroll 1
    for (int slab = 0; slab < min(kAhead, kSlabs); ++slab) fetch_weights(tile, slab);
  }

  template <class Piece>
  static __forceinline__ void fetch_rows(const Tile& tile, const NarrowRows<Piece>& x, int slab,
                                         RowSlab& to) {
    constexpr int kUnitPieces = sizeof(uint4) / sizeof(Piece);
    constexpr int kLinePieces = kLineUnits * kUnitPieces;
    constexpr int kRowPieces = kDepth * sizeof(Element) / sizeof(Piece);
    const Piece* const first = static_cast<const Piece*>(x.data) + tile.first_row * kRowPieces;
    for_each_part<kRows, kLinePieces>(slab, tile.rows, [&](int panel, int row, int piece) {
      const int at = (slab * kSlabPanels + panel) * kLinePieces + piece;
      const bool present = kRowPieces % kLinePieces == 0 || at < kRowPieces;
      start_copy(reinterpret_cast<Piece*>(unit_of(to[panel], row, piece / kUnitPieces)) +
                     piece % kUnitPieces,
                 first + row * kRowPieces + (present ? at : 0), present);
    });
  }

  // Reads with no branch, so that the loads of several words are in flight at once.
  template <class Read>
  static __forceinline__ void fetch_rows(const Tile& tile, const Read& x, int slab, RowSlab& to) {
    constexpr int kLineWords = 4 * kLineUnits;
    constexpr int kRowWords = kSlabPanels * kLineWords;
    constexpr int kWordDepth = kUnitDepth / 4;
    const auto read = [&](unsigned i) {
      Element elements[kWordDepth];
#pragma unroll
      for (int j = 0; j < kWordDepth; ++j) {
        const int k = (slab * kRowWords + i % kRowWords) * kWordDepth + j;
        const Element element = x((tile.first_row + i / kRowWords) * kDepth + min(k, kDepth - 1));
        elements[j] = k < kDepth ? element : Element{};
      }
      unsigned word;
      memcpy(&word, elements, sizeof word);
      return word;
    };
    deal<kUsualRows * kRowWords, 4>(tile.rows * kRowWords, read, [&](unsigned i, unsigned word) {
      const unsigned at = i % kRowWords;
      (&unit_of(to[at / kLineWords], i / kRowWords, at / 4 % kLineUnits)->x)[at % 4] = word;
    });
  }

  // Calls take(i, compute(i)) for each i below `count`, which is usually kUsual. A thread computes
  // up to kAtOnce results before it takes any, repeating the last i rather than branching.
  template <int kUsual, int kAtOnce, class Compute, class Take>
  static __forceinline__ void deal(unsigned count, const Compute& compute, const Take& take) {
    constexpr int kInFlight = ceil_div(kUsual, kThreads * ceil_div(kUsual, kThreads * kAtOnce));
#pragma unroll 1
    for (unsigned first = threadIdx.x; first < count; first += kInFlight * kThreads) {
      decltype(compute(0)) results[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        results[j] = compute(min(first + j * kThreads, count - 1));
#pragma unroll
      for (int j = 0; j < kInFlight; ++j)
        if (first + j * kThreads < count) take(first + j * kThreads, results[j]);
    }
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

  static __forceinline__ void start_panel(PanelLine* weights, PanelLine* x, Sums& sums) {
#pragma unroll
    for (int step = 0; step < kPanelSteps; ++step) {
#pragma unroll
      for (int t = 0; t < kWarpTiles; ++t) {
        start_warpgroup_step<Element, kWarpRows>(
            describe_step(weights + first_own_column(t) / 64 * 64, step),
            describe_step(x + first_own_row(), step), sums[t]);
      }
    }
  }

  template <class Visit>
  static __forceinline__ void for_each_sum(const Visit& visit) {
#pragma unroll
    for (int t = 0; t < kWarpTiles; ++t) {
#pragma unroll
      for (int j = 0; j < kWarpRows / 2; ++j) visit(t, j);
    }
  }

  template <class X>
  __forceinline__ void multiply(const Tile& tile, const X& x, RowSlab* row_slabs,
                                Sums& sums) const {
#pragma unroll 1
    for (int slab = 0; slab < kAhead; ++slab) {
      if (slab < kSlabs) fetch_rows(tile, x, slab, row_slabs[slab]);
      commit_copies();
    }
    const auto fetch = [&](int slab) {
      if (kSlabs > kAhead && slab < kSlabs) {
        fetch_weights(tile, slab);
        fetch_rows(tile, x, slab, row_slabs[slab % kStages]);
      }
      commit_copies();
    };

#pragma unroll 1
    for (int slab = 0; slab < kSlabs; ++slab) {
      WeightSlab& weights = weight_slabs_[slab % kStages];
      RowSlab& rows = row_slabs[slab % kStages];
      await_copies<kAhead - 1>();
      if constexpr (kByWarpgroups) {
        static_assert(kSlabPanels == 1);
        release_to_warpgroups();
        __syncthreads();
        for_each_sum([&](int t, int j) { pin(sums[t][j]); });
        begin_warpgroup_steps();
        start_panel(weights[0], rows[0], sums);
        commit_warpgroup_steps();
        fetch(slab + kAhead);
        await_warpgroup_steps();
        for_each_sum([&](int t, int j) { pin(sums[t][j]); });
      } else {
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
  }

  static __forceinline__ void stage(const Sums& sums, SumRows& staged) {
    for_each_sum([&](int t, int j) {
      const int row = first_own_row() + j / 4 * 8 + lane() % 4 * 2 + j % 2;
      staged[row][first_own_column(t) + j / 2 % 2 * 8 + lane() / 4] = sums[t][j];
    });
  }

  Share blocks_;
  Index rows_;
  const uint4* weights_;
  WeightSlab* weight_slabs_;
};

}  // namespace tael::gpu
