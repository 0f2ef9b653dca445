#pragma once

// What the kernels for Linear share.
//
// Float32 weights are packed as quads: weights[q * columns + c] holds rows 4q to 4q + 3 of column
// c. They are padded with -0 to a multiple of 64 rows, and x is read as +0 there.
//
// `finish(element, column)` loads the bias and all else that the epilogue needs, and returns the
// function from the bare sum to the result. A kernel can so start the loads before it has the sum.

#include "common.cuh"

namespace tael::gpu {

__forceinline__ float add_products(float4 x, float4 w, float sum) {
  sum = __fmaf_rn(x.x, w.x, sum);
  sum = __fmaf_rn(x.y, w.y, sum);
  sum = __fmaf_rn(x.z, w.z, sum);
  return __fmaf_rn(x.w, w.w, sum);
}

// Loads weights at this point, where the compiler would move the load to their use or out of a
// loop.
__forceinline__ uint4 load_here(const uint4* weights) {
  uint4 unit;
  asm volatile("ld.global.nc.v4.u32 {%0, %1, %2, %3}, [%4];"
               : "=r"(unit.x), "=r"(unit.y), "=r"(unit.z), "=r"(unit.w)
               : "l"(weights));
  return unit;
}

// Starts a copy from global to shared memory, or of zeros unless `present`. kReadAgain keeps the
// source in the multiprocessor's own cache.
template <bool kReadAgain = false, class T>
__forceinline__ void start_copy(T* shared, const T* global, bool present = true) {
  if constexpr (kArchitecture >= 80) {
    const auto address = shared_address(shared);
    const int bytes = present ? sizeof(T) : 0;
    if constexpr (sizeof(T) == 16 && !kReadAgain)
      asm volatile("cp.async.cg.shared.global [%0], [%1], 16, %2;" ::"r"(address), "l"(global),
                   "r"(bytes));
    else
      asm volatile("cp.async.ca.shared.global [%0], [%1], %3, %2;" ::"r"(address), "l"(global),
                   "r"(bytes), "n"(sizeof(T)));
  } else {
    *shared = present ? *global : T{};
  }
}

// Closes a group of this thread's copies.
inline void commit_copies() {
  if constexpr (kArchitecture >= 80) asm volatile("cp.async.commit_group;" ::: "memory");
}

// Waits for all but the latest kPending groups.
template <int kPending>
__forceinline__ void await_copies() {
  if constexpr (kArchitecture >= 80)
    asm volatile("cp.async.wait_group %0;" ::"n"(kPending) : "memory");
}

// A tile of the output.
struct Tile {
  Index first_row;
  int rows;
  int first_column;
  int columns;
};

template <int kWidth, int kRows, int kColumns>
__forceinline__ Index count_tiles(Index rows) {
  return (rows + kRows - 1) / kRows * ceil_div(kWidth, kColumns);
}

// Tile `index` of a product with so many rows.
template <int kWidth, int kRows, int kColumns>
__forceinline__ Tile find_tile(Index index, Index rows) {
  constexpr int kColumnTiles = ceil_div(kWidth, kColumns);
  const Index row = index / kColumnTiles * kRows;
  const int column = index % kColumnTiles * kColumns;
  return {row, static_cast<int>(min(rows - row, Index{kRows})), column,
          kWidth % kColumns == 0 ? kColumns : min(kWidth - column, kColumns)};
}

// Finishes a tile whose sums wait in shared memory, so that the epilogue is a loop and a warp
// writes whole lines. A thread keeps to a few neighbouring columns, of up to four rows at once.
template <int kWidth, int kColumns, int kUsualRows, class Sum, int kStride, class Finish, class Put>
__forceinline__ void finish_tile(const Tile& tile, const Sum (*sums)[kStride], const Finish& finish,
                                 const Put& put) {
  constexpr int kPack = kWidth % 4 == 0 ? 4 : kWidth % 2 == 0 ? 2 : 1;
  constexpr int kRowThreads = kColumns / kPack;
  constexpr int kRowStep = kThreads / kRowThreads;
  constexpr int kAtOnce = kUsualRows > 4 * kRowStep ? 4 : ceil_div(kUsualRows, kRowStep);
  static_assert(kRowStep > 0 && kStride % 4 == 0);

  const int own = threadIdx.x % kRowThreads * kPack;
  const Index column = static_cast<Index>(tile.first_column + own) / kPack * kPack;
  const auto element = [&](int row) { return (tile.first_row + row) * kWidth + column; };
  if (own >= tile.columns || threadIdx.x >= kRowStep * kRowThreads) return;
#pragma unroll 1
  for (int first = threadIdx.x / kRowThreads; first < tile.rows; first += kAtOnce * kRowStep) {
    Pack<float, kPack> results[kAtOnce];
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r) {
      const int row = min(first + r * kRowStep, tile.rows - 1);
      const auto bare = *reinterpret_cast<const Pack<Sum, kPack>*>(&sums[row][own]);
#pragma unroll
      for (int c = 0; c < kPack; ++c)
        results[r].at[c] = finish(element(row) + c, column + c)(bare.at[c]);
    }
#pragma unroll
    for (int r = 0; r < kAtOnce; ++r)
      if (first + r * kRowStep < tile.rows) put(element(first + r * kRowStep), results[r]);
  }
}

// Dense rows of x in global memory. Any other x is a reader.
struct GlobalRows {
  const float* data;
};

// Dense rows of x that are already narrow, each a whole number of Pieces of 4, 8 or 16 bytes.
template <class Piece>
struct NarrowRows {
  const void* data;
};

// x[row][k], which is zero from kDepth on. It has no branch, so that several loads can be in
// flight.
template <int kDepth, class Read>
__forceinline__ auto read_padded(const Read& x, Index row, int k) {
  const auto element = x(row * kDepth + min(k, kDepth - 1));
  return k < kDepth ? element : decltype(element){};
}

}  // namespace tael::gpu
