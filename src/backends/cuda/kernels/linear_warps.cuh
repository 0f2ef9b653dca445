#pragma once

// A product on the tensor cores as one step of a whole model, with the bits of linear_cores.cuh.
// Its weights go straight to registers, and its results straight from them.
//
// The weights are packed as add_step takes them: for each 16 columns, for each step, a unit for
// each lane. They are padded with zeros to an even number of steps.

#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

// A warp computes kWarpTiles times 16 columns of kRowTiles times 8 rows at once, and kColumnWarps
// warps lie side by side. With kHeld these span the width, and load all their weights and
// biases as they are made. finish() takes the bias as a third argument.
template <class Element, int kDepth, int kWidth, int kRows, int kColumnWarps, int kWarpTiles,
          int kRowTiles, bool kHeld>
class LinearByWarps {
 public:
  __forceinline__ LinearByWarps(const uint4* weights, const float* biases)
      : weights_(weights), biases_(biases) {
    if constexpr (kHeld) {
      if (!computes()) return;
      unrolled<2 * kPairs>([&](int step) {
        unrolled<kWarpTiles>([&](int t) { held_[step][t] = load(first_own_tile() + t, step); });
      });
      unrolled<2 * kWarpTiles>([&](int i) {
        const int column = 16 * (first_own_tile() + i / 2) + column_of_sum(2 * (i % 2));
        asm volatile("ld.global.nc.f32 %0, [%1];"
                     : "=f"(held_biases_[i / 2][i % 2])
                     : "l"(biases + min(column, kWidth - 1)));
      });
    }
  }

  template <class Read, class Finish, class Put>
  __forceinline__ void run(const Read& x, const Finish& finish, const Put& put,
                           void* scratch) const {
    auto* const rows = static_cast<Row*>(scratch);
    stage(x, rows);
    __syncthreads();
    if (!computes()) return;
#pragma unroll 1
    for (int tile = first_own_tile(); tile < kColumnTiles; tile += kColumnWarps * kWarpTiles) {
#pragma unroll 1
      for (int row = first_own_row(); row < kRows; row += kRowWarps * kWarpRows)
        compute(rows, row, tile, finish, put);
    }
  }

 private:
  static constexpr int kPairs = ceil_div(kDepth * sizeof(Element), 64);  // Of steps.
  static constexpr int kColumnTiles = ceil_div(kWidth, 16);
  static constexpr int kWarpRows = 8 * kRowTiles;
  static constexpr int kRowWarps = kRows <= kWarpRows ? 1 : kThreads / kWarpSize / kColumnWarps;

  // For each pair of steps, a unit for each of the four lanes that share the row. An odd length
  // keeps two rows in different banks.
  using Row = Pack<unsigned, 4>[kPairs | 1][4];

  static bool computes() { return warp() < kColumnWarps * kRowWarps; }
  static int first_own_tile() { return warp() % kColumnWarps * kWarpTiles; }
  static int first_own_row() { return kRowWarps > 1 ? warp() / kColumnWarps * kWarpRows : 0; }

  __forceinline__ uint4 load(int tile, int step) const {
    return load_here(weights_ + min(tile, kColumnTiles - 1) * (2LL * kPairs * kWarpSize) + lane() +
                     step * kWarpSize);
  }

  template <class Read>
  static __forceinline__ void stage(const Read& x, Row* rows) {
    constexpr unsigned kWordDepth = 4 / sizeof(Element);
    constexpr unsigned kPadded = 16 * kPairs * kWordDepth;
    const auto read = [&](unsigned i) { return read_padded<kDepth>(x, i / kPadded, i % kPadded); };
    deal<kRows * kPadded, 8>(kRows * kPadded, read, [&](unsigned i, Element element) {
      const unsigned word = i % kPadded / kWordDepth;
      unsigned& place = rows[i / kPadded][word / 16][word % 4].at[word / 4 % 4];
      reinterpret_cast<Element*>(&place)[i % kWordDepth] = element;
    });
  }

  template <class Finish, class Put>
  __forceinline__ void compute(const Row* rows, int first_row, int first_tile, const Finish& finish,
                               const Put& put) const {
    SumOf<Element> sums[kWarpTiles][4 * kRowTiles] = {};
#pragma unroll(kHeld ? kPairs : 8 / kWarpTiles)
    for (int pair = 0; pair < kPairs; ++pair) {
      uint4 w[2][kWarpTiles];
      unrolled<2 * kWarpTiles>([&](int i) {
        const int step = 2 * pair + i % 2;
        w[i % 2][i / 2] = kHeld ? held_[kHeld ? step : 0][i / 2] : load(first_tile + i / 2, step);
      });
      unrolled<kRowTiles>([&](int r) {
        const auto x = rows[min(first_row + 8 * r + lane() / 4, kRows - 1)][pair][lane() % 4];
        unrolled<kWarpTiles>([&](int t) {
          add_step<Element>(w[0][t], x.at[0], x.at[1], sums[t] + 4 * r);
          add_step<Element>(w[1][t], x.at[2], x.at[3], sums[t] + 4 * r);
        });
      });
    }

    const auto for_each_sum = [&](const auto& visit) {
      unrolled<kWarpTiles>([&](int t) {
        unrolled<4 * kRowTiles>([&](int j) {
          if (j % 2 < kRows)
            visit(t, j, first_row + row_of_sum(j), 16 * (first_tile + t) + column_of_sum(j));
        });
      });
    };
    // All are finished before any is stored, so that the epilogue's loads can start early.
    float results[kWarpTiles][4 * kRowTiles];
    for_each_sum([&](int t, int j, int row, int column) {
      column = min(column, kWidth - 1);
      const float bias = kHeld ? held_biases_[t][j / 2 % 2] : __ldg(biases_ + column);
      results[t][j] = finish(min(row, kRows - 1) * kWidth + column, column, bias)(sums[t][j]);
    });
    for_each_sum([&](int t, int j, int, int) { pin(results[t][j]); });
    for_each_sum([&](int t, int j, int row, int column) {
      if (row < kRows && column < kWidth) put(row * kWidth + column, results[t][j]);
    });
  }

  const uint4* weights_;
  const float* biases_;
  float held_biases_[kWarpTiles][2];
  uint4 held_[kHeld ? 2 * kPairs : 1][kWarpTiles];
};

}  // namespace tael::gpu
