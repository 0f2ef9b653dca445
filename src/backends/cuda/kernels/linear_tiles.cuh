#pragma once

// Linear for many rows. A block takes a tile of the output through all of k, with slabs of x and of
// the weights flowing through shared memory. Each thread keeps a run's sums and the totals so far.

#include "linear.cuh"
#include "protocol.h"
#include "windows.cuh"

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
    const Index tiles = count_tiles<kWidth, kRows, kColumns>(rows);
    for (Index index = blocks_.index; index < tiles; index += blocks_.count) {
      const Tile tile = find_tile<kWidth, kRows, kColumns>(index, rows);
      Sums totals;
      multiply(tile, x, static_cast<Slab*>(scratch), totals);
      __syncthreads();
      auto* const staged = static_cast<Line*>(scratch);
      for_each_sum([&](int r, int c) { staged[own_row(r)][own_column(c)] = totals[r][c]; });
      __syncthreads();
      finish_tile<kWidth, kColumns, kRows>(tile, staged, finish, put);
      __syncthreads();
    }
  }

 private:
  static constexpr int kRowGroups = kRows / kThreadRows;
  static constexpr int kColumnGroups = kColumns / kThreadColumns;
  static constexpr int kSlabQuads = kSlab / 4;
  static constexpr int kSlabs = ceil_div(kDepth, kSlab);
  static constexpr int kRunSlabs = kRun / kSlab;

  static_assert(kRowGroups * kColumnGroups == kThreads && kThreadRows % 4 == 0 &&
                kThreadColumns % 4 == 0);
  static_assert(kRowGroups % 4 == 0 && kColumnGroups % 8 == 0);
  static_assert(8 * kRows % kThreads == 0 && kThreads % (kSlabQuads * kWarpSize) == 0);
  static_assert(kColumns <= kSpareQuads);

  // Both are laid out by k. A row's or a column's factor then always lands in the same bank of
  // registers, and the compiler can keep the sums in the other. In quads, a third of the products
  // stall.
  using Line = float[kColumns + 8];
  struct Slab {
    float x[kSlab][kRows + 4];
    Line weights[kSlab];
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
  static int own_row(int r) { return (r / 4 * kRowGroups + row_group()) * 4 + r % 4; }
  static int own_column(int c) { return (c / 4 * kColumnGroups + column_group()) * 4 + c % 4; }

  // To and fro, so that each product shares a factor with the one before.
  template <class Visit>
  static __forceinline__ void for_each_sum(const Visit& visit) {
    unrolled<kThreadColumns>([&](int c) {
      unrolled<kThreadRows>([&](int r) { visit(c % 2 == 0 ? r : kThreadRows - 1 - r, c); });
    });
  }

  // Each gives a function that starts on one slab. What does not change from slab to slab is worked
  // out once, and no copy has a branch: otherwise the addresses take a fifth of all instructions.

  // Eight lanes share a row. Rows past the edge repeat the last one, and their sums are dropped.
  static constexpr int kRowStep = kThreads / 8;
  static Index fetched_row(const Tile& tile, int j) {
    return tile.first_row + min(static_cast<int>(threadIdx.x / 8) + j * kRowStep, tile.rows - 1);
  }
  static float* fetched_place(Slab& slab, int part, int j) {
    return &slab.x[threadIdx.x % 8][threadIdx.x / 8] + 8 * part * (kRows + 4) + j * kRowStep;
  }

  template <class X>
  static __forceinline__ auto row_fetcher(const Tile& tile, const X& x) {
    Index starts[kRows / kRowStep];
    unrolled<kRows / kRowStep>([&](int j) {
      starts[j] = fetched_row(tile, j) * kDepth + threadIdx.x % 8;
      pin(starts[j]);
    });
    return [starts, &x](int slab, Slab& to) {
      unrolled<kSlab / 8>([&](int part) {
        const int k = slab * kSlab + 8 * part;
        const bool present = kDepth % kSlab == 0 || static_cast<int>(threadIdx.x % 8) < kDepth - k;
        unrolled<kRows / kRowStep>([&](int j) {
          float* const place = fetched_place(to, part, j);
          if constexpr (math::kSame<X, GlobalRows>)
            start_copy(place, x.data + slab * kSlab + starts[j] + 8 * part, present);
          else
            *place = present ? x(starts[j] + k) : 0.0F;
        });
      });
    };
  }

  template <int kAxes>
  static __forceinline__ auto row_fetcher(const Tile& tile, const WindowRows<kAxes, 0>& x) {
    WindowPart origins[kRows / kRowStep];
    unrolled<kRows / kRowStep>([&](int j) {
      origins[j] = x.windows.origin(fetched_row(tile, j));
      pin(origins[j].offset);
      pin(origins[j].taps);
    });
    return [origins, &x](int slab, Slab& to) {
      unrolled<kSlab / 8>([&](int part) {
        const WindowPart tap = x.windows.tap(slab * kSlab + 8 * part + threadIdx.x % 8);
        unrolled<kRows / kRowStep>([&](int j) {
          const bool present = is_inside(origins[j], tap);
          start_copy(
              fetched_place(to, part, j),
              static_cast<const float*>(x.data) + (present ? origins[j].offset + tap.offset : 0),
              present);
        });
      });
    };
  }

  // A warp keeps to one quad of k. Columns past the edge take what follows in memory.
  __forceinline__ auto weight_fetcher(const Tile& tile) const {
    constexpr int kColumnStep = kThreads / 4 / kSlabQuads;
    const int quad = warp() % kSlabQuads;
    const int column = warp() / kSlabQuads * 8 + lane() / 4;
    const float* const own =
        &weights_[1LL * quad * kWidth + tile.first_column + column].x + lane() % 4;
    return [=](int slab, Slab& to) {
      const float* const from = own + 1LL * slab * kSlab * kWidth;
      float* const place = &to.weights[4 * quad + lane() % 4][column];
      unrolled<kColumns / kColumnStep>(
          [&](int j) { start_copy(place + j * kColumnStep, from + 4 * j * kColumnStep); });
    };
  }

  static __forceinline__ void add_slab(const Slab& slab, Sums& sums) {
    using Quad = Pack<float, 4>;
    unrolled<kSlab>([&](int k) {
      Quad x[kThreadRows / 4];
      Quad w[kThreadColumns / 4];
      unrolled<kThreadRows / 4>(
          [&](int j) { x[j] = *reinterpret_cast<const Quad*>(&slab.x[k][own_row(4 * j)]); });
      unrolled<kThreadColumns / 4>([&](int j) {
        w[j] = *reinterpret_cast<const Quad*>(&slab.weights[k][own_column(4 * j)]);
      });
      for_each_sum([&](int r, int c) {
        sums[r][c] = __fmaf_rn(x[r / 4].at[r % 4], w[c / 4].at[c % 4], sums[r][c]);
      });
    });
  }

  template <class X>
  __forceinline__ void multiply(const Tile& tile, const X& x, Slab* slabs, Sums& totals) const {
    const auto fetch_rows = row_fetcher(tile, x);
    const auto fetch_weights = weight_fetcher(tile);
    const auto fetch = [&](unsigned slab) {
      if (slab < kSlabs) {
        fetch_rows(slab, slabs[slab % kStages]);
        fetch_weights(slab, slabs[slab % kStages]);
      }
      commit_copies();
    };
#pragma unroll 1
    for (int slab = 0; slab < kStages - 1; ++slab) fetch(slab);

    // Adding a sum to -0 leaves it as it is, so the first run needs no case of its own.
    for_each_sum([&](int r, int c) { totals[r][c] = -0.0F; });
#pragma unroll 1
    for (int slab = 0; slab < kSlabs;) {
      Sums sums = {};
#pragma unroll 1
      for (const int end = min(slab + kRunSlabs, kSlabs); slab < end; ++slab) {
        await_copies<kStages - 2>();
        __syncthreads();
        fetch(slab + kStages - 1);
        add_slab(slabs[static_cast<unsigned>(slab) % kStages], sums);
      }
      for_each_sum([&](int r, int c) { totals[r][c] += sums[r][c]; });
    }
  }

  Share blocks_;
  const float4* weights_;
};

}  // namespace tael::gpu
