#pragma once

// Linear for few rows. The runs of each sum are computed side by side, by different threads, and
// then added in order. Weights go straight to registers, the first of them before x is ready.

#include "linear.cuh"

namespace tael::gpu {

// A thread computes one run of kThreadRows x kThreadColumns outputs. A block has kRowGroups x
// kColumnGroups threads for each run. kRun is a multiple of 16.
template <int kDepth, int kWidth, int kRun, int kThreadRows, int kThreadColumns, int kRowGroups,
          int kColumnGroups>
class LinearByRuns {
 public:
  __forceinline__ LinearByRuns(Share blocks, const float4* weights)
      : blocks_(blocks), weights_(weights) {
    prefetch(blocks.index);
  }

  template <class X, class Finish, class Put>
  __forceinline__ void run(Index rows, const X& x, const Finish& finish, const Put& put,
                           void* scratch) {
    auto* const staged = static_cast<float4*>(scratch);
    auto* const partials = reinterpret_cast<float*>(staged + kRows * kRowQuads);
    const Index tiles = count_tiles<kWidth, kRows, kColumns>(rows);
    Index staged_row = ~Index{0};

    for (Index tile = blocks_.index; tile < tiles; tile += blocks_.count) {
      const Index first_row = tile / kColumnTiles * kRows;
      const int column = first_column(tile) + threadIdx.x % kColumns;
      const auto finish_at = [&](int i) {
        const int own = min(column, kWidth - 1);
        return finish(min(first_row + i / kColumns, rows - 1) * kWidth + own, own);
      };
      const auto first_finish = finish_at(threadIdx.x % (kRows * kColumns));
      if (first_row != staged_row) stage(x, first_row, rows, staged);
      staged_row = first_row;
      __syncthreads();

      if (computes()) multiply(tile, staged, partials);
      if (tile + blocks_.count < tiles) prefetch(tile + blocks_.count);
      __syncthreads();

#pragma unroll 1
      for (int i = threadIdx.x; i < kRows * kColumns; i += kThreads) {
        const Index row = first_row + i / kColumns;
        if (row >= rows || column >= kWidth) break;
        float total = partials[i];
#pragma unroll 16
        for (int run = 1; run < kRuns; ++run) total += partials[run * kRows * kColumns + i];
        const bool is_first = kRows * kColumns <= kThreads || i < kThreads;
        put(row * kWidth + column, (is_first ? first_finish : finish_at(i))(total));
      }
    }
  }

 private:
  static constexpr int kRows = kThreadRows * kRowGroups;
  static constexpr int kColumns = kThreadColumns * kColumnGroups;
  static constexpr int kColumnTiles = ceil_div(kWidth, kColumns);
  static constexpr int kRuns = ceil_div(kDepth, kRun);
  static constexpr int kRunQuads = kRun / 4;

  // Quads of each column that are in registers ahead of their use.
  static constexpr int kAhead = kThreadColumns == 1 && kRunQuads % 16 == 0  ? 16
                                : kThreadColumns <= 2 && kRunQuads % 8 == 0 ? 8
                                                                            : 4;
  static constexpr int kQuads = ceil_div(kDepth, 4 * kAhead) * kAhead;

  // Runs and rows of x lie an odd number of quads apart, so that they are in different banks.
  static constexpr int kRowQuads = kRuns * (kRunQuads + 1) | 1;

  static_assert(kRuns * kRowGroups * kColumnGroups <= kThreads && kThreads % kColumns == 0);

  static int column_group() { return threadIdx.x % kColumnGroups; }
  static int row_group() { return threadIdx.x / kColumnGroups % kRowGroups; }
  static int own_run() { return threadIdx.x / (kColumnGroups * kRowGroups); }
  static bool computes() { return own_run() < kRuns; }
  static int first_column(Index tile) { return tile % kColumnTiles * kColumns; }

  __forceinline__ void load(Index tile, int quad, float4 (&to)[kThreadColumns]) const {
#pragma unroll
    for (int c = 0; c < kThreadColumns; ++c) {
      const int column = min(first_column(tile) + c * kColumnGroups + column_group(), kWidth - 1);
      // Volatile, or the compiler would move the load down to its use.
      asm volatile("ld.global.nc.v4.f32 {%0, %1, %2, %3}, [%4];"
                   : "=f"(to[c].x), "=f"(to[c].y), "=f"(to[c].z), "=f"(to[c].w)
                   : "l"(weights_ + column + static_cast<long long>(quad) * kWidth));
    }
  }

  __forceinline__ void prefetch(Index tile) {
    if (!computes()) return;
#pragma unroll
    for (int q = 0; q < kAhead; ++q) load(tile, own_run() * kRunQuads + q, ahead_[q]);
  }

  static float* place_of(float4* staged, int row, int k) {
    return &staged[row * kRowQuads + k / 4 + k / kRun].x + k % 4;
  }

  template <class Read>
  static __forceinline__ void stage(const Read& x, Index first_row, Index rows, float4* staged) {
    constexpr unsigned kPadded = 4 * kQuads;
    deal<kRows * kPadded, 8>(
        kRows * kPadded,
        [&](unsigned i) {
          return read_padded<kDepth>(x, min(first_row + i / kPadded, rows - 1), i % kPadded);
        },
        [&](unsigned i, float value) { *place_of(staged, i / kPadded, i % kPadded) = value; });
  }

  static __forceinline__ void stage(GlobalRows x, Index first_row, Index rows, float4* staged) {
    using Piece = Pack<float, kDepth % 4 == 0 ? 4 : 1>;
    constexpr int kPieceDepth = sizeof(Piece) / sizeof(float);
    for (int i = threadIdx.x * kPieceDepth; i < kRows * 4 * kQuads; i += kThreads * kPieceDepth) {
      const int row = i / (4 * kQuads);
      const int k = i % (4 * kQuads);
      const float* const from =
          x.data + min(first_row + row, rows - 1) * kDepth + (k < kDepth ? k : 0);
      start_copy(reinterpret_cast<Piece*>(place_of(staged, row, k)),
                 reinterpret_cast<const Piece*>(from), k < kDepth);
    }
    commit_copies();
    await_copies<0>();
  }

  __forceinline__ void multiply(Index tile, const float4* staged, float* partials) {
    const int first = own_run() * kRunQuads;
    const int count = kRunQuads == kAhead ? kAhead : min(kRunQuads, kQuads - first);
    const float4* const x = staged + row_group() * kRowQuads + first + own_run();

    float sums[kThreadRows][kThreadColumns] = {};
#pragma unroll 1
    for (int done = 0; done < count; done += kAhead) {
#pragma unroll
      for (int q = 0; q < kAhead; ++q) {
#pragma unroll
        for (int r = 0; r < kThreadRows; ++r) {
          const float4 quad = x[r * kRowGroups * kRowQuads + done + q];
#pragma unroll
          for (int c = 0; c < kThreadColumns; ++c)
            sums[r][c] = add_products(quad, ahead_[q][c], sums[r][c]);
        }
        if (done + kAhead < count) load(tile, first + done + kAhead + q, ahead_[q]);
      }
    }

    float* const own = partials + (own_run() * kRows + row_group()) * kColumns + column_group();
#pragma unroll
    for (int r = 0; r < kThreadRows; ++r) {
#pragma unroll
      for (int c = 0; c < kThreadColumns; ++c)
        own[r * kRowGroups * kColumns + c * kColumnGroups] = sums[r][c];
    }
  }

  Share blocks_;
  const float4* weights_;
  float4 ahead_[kAhead][kThreadColumns];
};

}  // namespace tael::gpu
