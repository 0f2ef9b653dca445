#pragma once

// A block's share of R h for recurrent_cluster.cuh, in float32 or on the tensor cores. multiply()
// takes h for each row, and leaves for each part of the depth, each row and each of the block's
// columns a sum. A block's columns are its units of the first gate, then those of the second, and
// so on. The Hidden rows hold zeros past the layer's width, and unit u at place_of(u).

#include "linear.cuh"
#include "recurrent_cell.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

struct ClusterShape {
  int width;
  int gates;
  int units;  // Of a block.
  int rows;   // Of a cluster.
  int parts;
  int pieces;  // Of R, for each thread.
  // How many of its pieces of R, of 16 bytes each, a thread keeps in each place.
  int in_registers;
  int in_shared;
};

// A thread's pieces of R. The first stay in registers, the next in shared memory, and any others
// are read from the cache in every step. address(i) says where piece i lies in global memory.
template <ClusterShape kShape>
class HeldWeights {
 public:
  template <class Address>
  __forceinline__ HeldWeights(const Address& address, void* shared)
      : shared_(static_cast<uint4*>(shared) + threadIdx.x) {
    unrolled<kShape.in_registers>([&](int i) { held_[i] = load_here(address(i)); });
#pragma unroll 4
    for (int i = 0; i < kShape.in_shared; ++i)
      shared_[i * kThreads] = load_here(address(kShape.in_registers + i));
  }

  template <class Address>
  __forceinline__ uint4 piece(int i, const Address& address) const {
    if (i < kShape.in_registers) return held_[min(i, kShape.in_registers - 1)];
    const int rest = i - kShape.in_registers;
    return rest < kShape.in_shared ? shared_[rest * kThreads] : load_here(address(i));
  }

 private:
  uint4* shared_;
  uint4 held_[kShape.in_registers];
};

// R is packed as in linear.cuh. A thread computes one run of a few columns.
template <ClusterShape kClusterShape, int kRun>
class RecurrentProductByRuns {
 public:
  static constexpr ClusterShape kShape = kClusterShape;
  static constexpr int kColumns = kShape.gates * kShape.units;
  static constexpr int kRunQuads = kRun / 4;
  static constexpr int kLongest = kShape.units * kClusterSize;

  using Element = float;
  // A spare quad after each run keeps two runs in different banks.
  using Hidden = float[kShape.rows][ceil_div(kLongest, kRun) * (kRun + 4)];
  using Partials = float[kShape.parts][kShape.rows][kColumns];

  static int place_of(int unit) { return unit + unit / kRun * 4; }

  __forceinline__ RecurrentProductByRuns(const uint4* weights, int first_unit, void* shared)
      : weights_(weights), first_unit_(first_unit), held_(addresses(), shared) {}

  __forceinline__ void multiply(const Hidden& hidden, Partials& partials) const {
    if (threadIdx.x >= kShape.parts * kPartThreads) return;
    float sums[kOwn][kShape.rows] = {};
    unrolled<kRunQuads>([&](int quad) {
      float4 w[kOwn];
      unrolled<kOwn>([&](int c) {
        w[c] = math::reinterpret<float4>(held_.piece(quad * kOwn + c, addresses()));
      });
      unrolled<kShape.rows>([&](int row) {
        const float4 h =
            reinterpret_cast<const float4*>(hidden[row])[part() * (kRunQuads + 1) + quad];
        unrolled<kOwn>([&](int c) { sums[c][row] = add_products(h, w[c], sums[c][row]); });
      });
    });
    unrolled<kOwn>([&](int c) {
      unrolled<kShape.rows>([&](int row) {
        if (column(c) < kColumns) partials[part()][row][column(c)] = sums[c][row];
      });
    });
  }

 private:
  static constexpr int kOwn = ceil_div(kColumns, kThreads / kShape.parts);
  static constexpr int kPartThreads = ceil_div(kColumns, kOwn);
  static_assert(kShape.pieces == kRunQuads * kOwn);

  static int part() { return min(static_cast<int>(threadIdx.x) / kPartThreads, kShape.parts - 1); }
  static int column(int c) { return c * kPartThreads + threadIdx.x % kPartThreads; }

  __forceinline__ auto addresses() const {
    return [this](int i) {
      const int own = min(column(i % kOwn), kColumns - 1);
      const int unit = min(first_unit_ + own % kShape.units, kShape.width - 1);
      const int first =
          (part() * kRunQuads * kShape.gates + own / kShape.units) * kShape.width + unit;
      return weights_ + first + i / kOwn * kShape.gates * kShape.width;
    };
  }

  const uint4* weights_;
  int first_unit_;
  HeldWeights<kShape> held_;
};

// R is packed as in linear_warps.cuh, with each gate padded to a multiple of 16 columns, as a
// block's units are. A warp computes one part of a few tiles of 16 columns.
template <ClusterShape kClusterShape, class Narrow>
class RecurrentProductByCores {
 public:
  static constexpr ClusterShape kShape = kClusterShape;
  static constexpr int kColumns = kShape.gates * kShape.units;
  static constexpr int kPairs = ceil_div(kShape.width, 32);  // Of steps.
  static constexpr int kPartPairs = ceil_div(kPairs, kShape.parts);
  static constexpr int kLongest = kShape.units * kClusterSize > 32 * kPartPairs* kShape.parts
                                      ? kShape.units* kClusterSize
                                      : 32 * kPartPairs* kShape.parts;

  using Element = Narrow;
  using Hidden = Element[kShape.rows][kLongest + 8];
  using Partials = float[kShape.parts][kShape.rows][kColumns + 4];

  static int place_of(int unit) { return unit; }

  __forceinline__ RecurrentProductByCores(const uint4* weights, int first_unit, void* shared)
      : weights_(weights), first_unit_(first_unit), held_(addresses(), shared) {}

  __forceinline__ void multiply(const Hidden& hidden, Partials& partials) const {
    if (warp() >= kShape.parts * kPartWarps) return;
    float sums[kOwn][4 * kRowTiles] = {};
    unrolled<kPartPairs>([&](int pair) {
      uint4 h[kRowTiles];
      unrolled<kRowTiles>([&](int r) {
        const Element* const row = hidden[(8 * r + lane() % 8) % kShape.rows];
        h[r] = load_matrices(reinterpret_cast<const uint4*>(row) +
                             4 * (part() * kPartPairs + pair) + lane() / 8);
      });
      unrolled<2 * kOwn>([&](int i) {
        const uint4 w = held_.piece(2 * kOwn * pair + i, addresses());
        unrolled<kRowTiles>([&](int r) {
          add_step<Element>(w, i < kOwn ? h[r].x : h[r].z, i < kOwn ? h[r].y : h[r].w,
                            sums[i % kOwn] + 4 * r);
        });
      });
    });
    unrolled<kOwn>([&](int t) {
      unrolled<4 * kRowTiles>([&](int j) {
        if (tile(t) < kTiles && row_of_sum(j) < kShape.rows)
          partials[part()][row_of_sum(j)][16 * tile(t) + column_of_sum(j)] = sums[t][j];
      });
    });
  }

 private:
  static constexpr int kTiles = kColumns / 16;
  static constexpr int kOwn = ceil_div(kTiles, kThreads / kWarpSize / kShape.parts);
  static constexpr int kPartWarps = ceil_div(kTiles, kOwn);
  static constexpr int kRowTiles = ceil_div(kShape.rows, 8);
  static_assert(kShape.pieces == 2 * kOwn * kPartPairs);

  static int part() { return min(warp() / kPartWarps, kShape.parts - 1); }
  static int tile(int t) { return t * kPartWarps + warp() % kPartWarps; }

  // Past an edge they are those of any weights, which meet zeros or whose sums are dropped.
  __forceinline__ auto addresses() const {
    return [this](int i) {
      constexpr int kGateTiles = ceil_div(kShape.width, 16);
      constexpr int kBlockTiles = kShape.units / 16;
      const int own = min(tile(i % kOwn), kTiles - 1);
      const int whole = own / kBlockTiles * kGateTiles +
                        min(first_unit_ / 16 + own % kBlockTiles, kGateTiles - 1);
      const int step = 2 * part() * kPartPairs + i / kOwn;
      return weights_ +
             (whole * 2 * kPairs +
              (kPairs % kShape.parts == 0 ? step : min(step, 2 * kPairs - 1))) *
                 kWarpSize +
             lane();
    };
  }

  const uint4* weights_;
  int first_unit_;
  HeldWeights<kShape> held_;
};

}  // namespace tael::gpu
