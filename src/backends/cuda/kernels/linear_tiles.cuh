#pragma once

// Linear for many rows. A block takes a tile of the output through all of k, with slabs of x and of
// the weights flowing through shared memory. Each thread keeps a run's sums and the totals so far.

#include "linear.cuh"

namespace tael::gpu {

// A block computes kRows x kColumns outputs, and a thread kThreadRows x kThreadColumns of them.
// kSlab, the depth of each of the kStages slabs, divides kRun and 64.
template <int kDepth, int kWidth, int kRun, int kRows, int kColumns, int kThreadRows,
          int kThreadColumns, int kSlab, int kStages>
class LinearByTiles {
 public:
  __forceinline__ LinearByTiles(Share blocks, const float4* weights)
      : blocks_(blocks), weights_(weights) {}

  template <class X, class Finish, class Put>
  __forceinline__ void run(Index rows, const X& x, const Finish& finish, const Put& put,
                           void* scratch) const {
    const Index tiles = (rows + kRows - 1) / kRows * kColumnTiles;
    for (Index tile = blocks_.index; tile < tiles; tile += blocks_.count) {
      const Tile place{tile / kColumnTiles * kRows, rows,
                       static_cast<int>(tile % kColumnTiles) * kColumns};
      Sums totals;
      multiply(place, x, static_cast<Slab*>(scratch), totals);
      __syncthreads();
      write(place, totals, finish, put, static_cast<float*>(scratch));
      __syncthreads();
    }
  }

 private:
  static constexpr int kRowGroups = kRows / kThreadRows;
  static constexpr int kColumnGroups = kColumns / kThreadColumns;
  static constexpr int kColumnTiles = ceil_div(kWidth, kColumns);
  static constexpr int kSlabQuads = kSlab / 4;
  static constexpr int kSlabs = ceil_div(kDepth, kSlab);
  static constexpr int kRunSlabs = kRun / kSlab;

  static_assert(kRowGroups * kColumnGroups == kThreads && kThreads % kColumns == 0);
  static_assert(kRowGroups % 4 == 0 && kColumnGroups % 8 == 0);
  static_assert(kRows * kSlabQuads % kThreads == 0 && kColumns * kSlabQuads % kThreads == 0);

  struct Tile {
    Index first_row;
    Index rows;  // Of the whole product.
    int first_column;
  };
  struct Slab {
    float4 x[kRows][kSlabQuads + 1];
    float4 weights[kSlabQuads][kColumns];
  };
  using Sums = float[kThreadRows][kThreadColumns];

  // A warp is 4 row groups by 8 column groups. Each 2 x 2 of them are neighbouring lanes, which
  // lets shared memory serve a quad to half a warp at once.
  static int row_group() {
    const int lane = threadIdx.x % kWarpSize;
    return threadIdx.x / kWarpSize / (kColumnGroups / 8) * 4 + lane / 16 * 2 + lane % 2;
  }
  static int column_group() {
    return threadIdx.x / kWarpSize % (kColumnGroups / 8) * 8 + threadIdx.x / 2 % 8;
  }

  template <class Visit>
  static __forceinline__ void for_each_sum(const Visit& visit) {
#pragma unroll
    for (int r = 0; r < kThreadRows; ++r) {
#pragma unroll
      for (int c = 0; c < kThreadColumns; ++c) visit(r, c);
    }
  }

  // Rows and columns past the edge repeat the last one, and their sums are dropped.
  template <class X>
  __forceinline__ void fetch(const Tile& tile, const X& x, int slab, Slab& to) const {
    if (slab < kSlabs) {
#pragma unroll
      for (int j = 0; j < kRows * kSlabQuads / kThreads; ++j) {
        const int row = j * (kThreads / kSlabQuads) + threadIdx.x / kSlabQuads;
        const int quad = threadIdx.x % kSlabQuads;
        fetch_quad<kDepth>(&to.x[row][quad], x, min(tile.first_row + row, tile.rows - 1),
                           slab * kSlab + 4 * quad);
      }
      const int column = threadIdx.x % kColumns;
      const float4* const weights = weights_ + min(tile.first_column + column, kWidth - 1) +
                                    static_cast<long long>(slab) * kSlabQuads * kWidth;
#pragma unroll
      for (int j = 0; j < kColumns * kSlabQuads / kThreads; ++j) {
        const int quad = j * (kThreads / kColumns) + threadIdx.x / kColumns;
        start_copy(&to.weights[quad][column], weights + static_cast<long long>(quad) * kWidth);
      }
    }
    commit_copies();
  }

  static __forceinline__ void add_slab(const Slab& slab, Sums& sums) {
#pragma unroll
    for (int quad = 0; quad < kSlabQuads; ++quad) {
      float4 x[kThreadRows];
      float4 w[kThreadColumns];
#pragma unroll
      for (int r = 0; r < kThreadRows; ++r) x[r] = slab.x[r * kRowGroups + row_group()][quad];
#pragma unroll
      for (int c = 0; c < kThreadColumns; ++c)
        w[c] = slab.weights[quad][c * kColumnGroups + column_group()];
      for_each_sum([&](int r, int c) { sums[r][c] = add_products(x[r], w[c], sums[r][c]); });
    }
  }

  template <class X>
  __forceinline__ void multiply(const Tile& tile, const X& x, Slab* slabs, Sums& totals) const {
#pragma unroll 1
    for (int slab = 0; slab < kStages - 1; ++slab) fetch(tile, x, slab, slabs[slab]);

    // Adding a sum to -0 leaves it as it is, so the first run needs no case of its own.
    for_each_sum([&](int r, int c) { totals[r][c] = -0.0F; });
#pragma unroll 1
    for (int slab = 0; slab < kSlabs;) {
      Sums sums = {};
#pragma unroll 1
      for (const int end = min(slab + kRunSlabs, kSlabs); slab < end; ++slab) {
        await_copies<kStages - 2>();
        __syncthreads();
        fetch(tile, x, slab + kStages - 1, slabs[(slab + kStages - 1) % kStages]);
        add_slab(slabs[slab % kStages], sums);
      }
      for_each_sum([&](int r, int c) { totals[r][c] += sums[r][c]; });
    }
  }

  // Goes through shared memory, so that the epilogue is a loop and a warp writes whole lines.
  template <class Finish, class Put>
  __forceinline__ void write(const Tile& tile, const Sums& totals, const Finish& finish,
                             const Put& put, float* staged) const {
    constexpr int kStride = kColumns + 8;
    constexpr int kRowStep = kThreads / kColumns;
    constexpr int kInFlight = 4;
    static_assert(kRows % (kRowStep * kInFlight) == 0);

    for_each_sum([&](int r, int c) {
      staged[(r * kRowGroups + row_group()) * kStride + c * kColumnGroups + column_group()] =
          totals[r][c];
    });
    const int column = tile.first_column + threadIdx.x % kColumns;
    __syncthreads();
    if (column >= kWidth) return;

#pragma unroll 1
    for (int first = threadIdx.x / kColumns; first < kRows; first += kRowStep * kInFlight) {
      float results[kInFlight];
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const int row = first + j * kRowStep;
        results[j] = finish(min(tile.first_row + row, tile.rows - 1) * kWidth + column,
                            column)(staged[row * kStride + threadIdx.x % kColumns]);
      }
#pragma unroll
      for (int j = 0; j < kInFlight; ++j) {
        const Index row = tile.first_row + first + j * kRowStep;
        if (row < tile.rows) put(row * kWidth + column, results[j]);
      }
    }
  }

  Share blocks_;
  const float4* weights_;
};

}  // namespace tael::gpu
