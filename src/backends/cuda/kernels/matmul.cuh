#pragma once

// The product of two computed tensors, as a batch of matrices. A block of four warps takes a square
// tile of one matrix. Both factors come from readers, so transposes and slices cost no copy, and
// pass through shared memory in slabs, each of which is read while the one before is multiplied.
//
// In float32 the sums have the order of docs/internals/numerics.md. With a narrower Element, the
// factors are rounded to it and each sum is one chain of the tensor cores' steps.

#include "linear.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

constexpr int kFactorSlab = 32;

// One factor, as lines that run along the depth: the rows of a, or the columns of b.
// read(matrix, line, k) gives an element. kAlongDepth says which way its memory is contiguous.
template <bool kAlongDepth, class Read>
struct Factor {
  const Read& read;
  Index lines;
};

// A thread's share of one slab of a factor, on its way to shared memory.
template <int kSide, bool kAlongDepth>
class SlabShare {
 public:
  // Lines past the edge repeat the last one. Past the depth, there is `padding`.
  template <class Read>
  __forceinline__ void read(const Factor<kAlongDepth, Read>& factor, Index matrix, Index first_line,
                            Index first_k, Index depth, float padding) {
    unrolled<kOwn>([&](int j) {
      const Index k = first_k + own_k(j);
      held_[j] = k < depth ? factor.read(matrix, min(first_line + own_line(j), factor.lines - 1), k)
                           : padding;
    });
  }

  template <class Element, int kStride>
  __forceinline__ void place(Element (&slab)[kSide][kStride]) const {
    unrolled<kOwn>([&](int j) { slab[own_line(j)][own_k(j)] = math::cast<Element>(held_[j]); });
  }

 private:
  static constexpr int kOwn = kSide * kFactorSlab / kThreads;

  static int own(int j) { return j * kThreads + threadIdx.x; }
  static int own_line(int j) { return kAlongDepth ? own(j) / kFactorSlab : own(j) % kSide; }
  static int own_k(int j) { return kAlongDepth ? own(j) % kFactorSlab : own(j) / kSide; }

  float held_[kOwn];
};

// A thread's sums of a tile. The threads are 16 groups of rows by 8 of columns.
template <int kSide, int kRun>
class SumsInRuns {
 public:
  using Slab = float[kSide][kFactorSlab + 4];

  // Adding a sum to -0 leaves it as it is, so the first run needs no case of its own.
  __forceinline__ SumsInRuns() {
    for_each([&](int r, int c) { totals_[r][c] = -0.0F; });
  }

  __forceinline__ void add(const Slab& a, const Slab& b, Index first_k, Index depth) {
    unrolled<kFactorSlab / 4>([&](int quad) {
      const Index k = first_k + 4 * quad;
      if (k >= depth) return;
      if (quad % 4 == 0 && k % kRun == 0 && k > 0) {
        for_each([&](int r, int c) {
          totals_[r][c] += sums_[r][c];
          sums_[r][c] = 0.0F;
        });
      }
      for_each([&](int r, int c) {
        sums_[r][c] =
            add_products(reinterpret_cast<const float4*>(a[row(r)])[quad],
                         reinterpret_cast<const float4*>(b[column(c)])[quad], sums_[r][c]);
      });
    });
  }

  // Calls take(row, column, sum).
  template <class Take>
  __forceinline__ void give(const Take& take) const {
    for_each([&](int r, int c) { take(row(r), column(c), totals_[r][c] + sums_[r][c]); });
  }

 private:
  static int row(int r) { return 16 * r + threadIdx.x / 8; }
  static int column(int c) { return 8 * c + threadIdx.x % 8; }

  template <class Visit>
  static __forceinline__ void for_each(const Visit& visit) {
    unrolled<kSide / 16>([&](int r) { unrolled<kSide / 8>([&](int c) { visit(r, c); }); });
  }

  float totals_[kSide / 16][kSide / 8];
  float sums_[kSide / 16][kSide / 8] = {};
};

// The same on the tensor cores, where a warp has a quarter of the tile.
template <int kSide, class Element>
class SumsOnCores {
 public:
  using Slab = Element[kSide][kFactorSlab + 8];

  __forceinline__ void add(const Slab& a, const Slab& b, Index /*first_k*/, Index /*depth*/) {
    unrolled<kSide / 32>([&](int r) {
      const auto* const rows =
          reinterpret_cast<const uint4*>(a[first_row(r) + lane() % 16]) + lane() / 16;
      const uint4 steps[] = {load_matrices(rows), load_matrices(rows + 2)};
      unrolled<kSide / 16>([&](int c) {
        const uint4 columns = load_matrices(
            reinterpret_cast<const uint4*>(b[first_column(c) + lane() % 8]) + lane() / 8);
        add_step<Element>(steps[0], columns.x, columns.y, sums_[r][c]);
        add_step<Element>(steps[1], columns.z, columns.w, sums_[r][c]);
      });
    });
  }

  template <class Take>
  __forceinline__ void give(const Take& take) const {
    unrolled<kSide / 32>([&](int r) {
      unrolled<kSide / 16>([&](int c) {
        // Here the rows of a are add_step's first operand.
        unrolled<4>([&](int j) {
          take(first_row(r) + column_of_sum(j), first_column(c) + row_of_sum(j), sums_[r][c][j]);
        });
      });
    });
  }

 private:
  static int first_row(int r) { return warp() / 2 * kSide / 2 + 16 * r; }
  static int first_column(int c) { return warp() % 2 * kSide / 2 + 8 * c; }

  float sums_[kSide / 32][kSide / 16][4] = {};
};

// Sums is one of the two classes above, with the same kSide.
template <int kSide, class Sums, bool kA, bool kB, class ReadA, class ReadB, class Put>
__forceinline__ void multiply_matrices(Share blocks, Index matrices, Index depth,
                                       const Factor<kA, ReadA>& a, const Factor<kB, ReadB>& b,
                                       const Put& put, void* scratch) {
  static_assert(kThreads == 4 * kWarpSize);
  auto* const slabs = static_cast<typename Sums::Slab*>(scratch);
  const Index column_tiles = (b.lines + kSide - 1) / kSide;
  const Index tiles = (a.lines + kSide - 1) / kSide * column_tiles;
  for (Index index = blocks.index; index < matrices * tiles; index += blocks.count) {
    const Index matrix = index / tiles;
    const Index first_row = index % tiles / column_tiles * kSide;
    const Index first_column = index % column_tiles * kSide;
    SlabShare<kSide, kA> rows;
    SlabShare<kSide, kB> columns;
    const auto read = [&](Index k) {
      rows.read(a, matrix, first_row, k, depth, 0.0F);
      columns.read(b, matrix, first_column, k, depth, -0.0F);
    };

    Sums sums;
    read(0);
#pragma unroll 1
    for (Index k = 0; k < depth; k += kFactorSlab) {
      __syncthreads();
      rows.place(slabs[0]);
      columns.place(slabs[1]);
      __syncthreads();
      if (k + kFactorSlab < depth) read(k + kFactorSlab);
      sums.add(slabs[0], slabs[1], k, depth);
    }
    sums.give([&](int row, int column, float sum) {
      if (first_row + row < a.lines && first_column + column < b.lines)
        put((matrix * a.lines + first_row + row) * b.lines + first_column + column, sum);
    });
  }
}

}  // namespace tael::gpu
