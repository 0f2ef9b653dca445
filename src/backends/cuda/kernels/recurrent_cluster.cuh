#pragma once

// A recurrent layer whose R is too large for one block. A cluster takes a few rows through all
// their steps, and each of its blocks has kUnits of the units: it keeps their columns of R, and
// their state. In each step a block multiplies the whole of h by its columns, advances its units,
// and publishes their new h to the cluster.
//
// The depth of R h is divided into parts, whose sums meet in shared memory and are added in order.
// In float32 the parts are the runs of docs/internals/numerics.md.

#include "exchange.cuh"
#include "recurrent_products.cuh"

namespace tael::gpu {

// Product is one of the classes of recurrent_products.cuh.
template <class Product, Cell kCell, bool kReverse, int kSharedBytes>
  requires(kCell != Cell::GruResetFirst)
class RecurrentByCluster {
 public:
  __forceinline__ RecurrentByCluster(const uint4* weights, void* scratch)
      : shared_(*static_cast<Shared*>(scratch)),
        exchanges_{Round(&shared_.exchanges[0]), Round(&shared_.exchanges[1])},
        product_(weights, first_unit(), &shared_ + 1) {
    for_each_element(this_block(), sizeof(Shared::hidden) / sizeof(uint4),
                     [&](Index i) { reinterpret_cast<uint4*>(shared_.hidden)[i] = {}; });
    asm volatile("barrier.cluster.arrive; barrier.cluster.wait;" ::: "memory");
  }

  // As RecurrentKernel::run.
  template <class Projected, class Hidden, class Extra, class Length, class Put>
  __forceinline__ void run(Share blocks, Index rows, Index steps, const Projected& projected,
                           const Hidden& hidden, const Extra& extra, const Length& length,
                           const Put& put, const LastState& last) {
    const Index stride = blocks.count / kClusterSize * kRows;
    for (Index first = blocks.index / kClusterSize * kRows; first < rows; first += stride) {
      Item items[kOwn];
      for_each_item(items, [&](int j, Item& item) {
        item.is_real = is_item(j) && first + row(j) < rows && first_unit() + unit(j) < kWidth;
        item.row = min(first + row(j), rows - 1);
        item.steps = length(item.row);
        const Index own = item.row * kWidth + real_unit(j);
        item.state = {hidden(own), extra(kCell == Cell::Gru ? real_unit(j) : own)};
      });

      const auto position = [&](const Item& item, Index step) {
        return item.row * steps + (kReverse && step < item.steps ? item.steps - 1 - step : step);
      };
      const auto fetch = [&](int j, Item& item, Index step, Gates& p) {
        if (step >= item.steps) return;
        unrolled<kGates>([&](int gate) {
          p[gate] = projected((position(item, step) * kGates + gate) * kWidth + real_unit(j));
        });
      };
      for_each_item(items, [&](int j, Item& item) {
        unrolled<2>([&](int turn) { fetch(j, item, turn, item.ahead[turn]); });
      });

      const Index even_steps = (steps + 1) / 2 * 2;
      // The new h is published first, and the rest of a step passes while it is on its way.
      if (steps > 0) for_each_item(items, [&](int j, Item& item) { publish(j, item, 0); });
#pragma unroll 1
      for (Index done = 0; done < steps; done += 2) {
#pragma unroll
        for (int turn = 0; turn < 2; ++turn) {
          const Index step = done + turn;
          exchanges_[turn].await();
          if (step < steps) product_.multiply(shared_.hidden[turn], shared_.partials);
          __syncthreads();
          for_each_item(items, [&](int j, Item& item) {
            const CellState next = advance(j, item.state, item.ahead[turn]);
            if (step < item.steps) item.state = next;
            if (step + 1 < even_steps) publish(j, item, 1 - turn);
          });
          for_each_item(items, [&](int j, Item& item) {
            fetch(j, item, step + 2, item.ahead[turn]);
            if (item.is_real && step < steps)
              put(position(item, step) * kWidth + real_unit(j),
                  step < item.steps ? item.state.hidden : 0.0F);
          });
        }
      }
      for_each_item(items, [&](int j, Item& item) {
        const Index own = item.row * kWidth + real_unit(j);
        if (item.is_real) last.hidden[own] = item.state.hidden;
        if (item.is_real && kCell == Cell::Lstm) last.cell[own] = item.state.extra;
      });
    }
  }

 private:
  using Element = typename Product::Element;

  static constexpr int kWidth = Product::kShape.width;
  static constexpr int kGates = Product::kShape.gates;
  static constexpr int kUnits = Product::kShape.units;
  static constexpr int kRows = Product::kShape.rows;
  static constexpr int kOwn = ceil_div(kRows * kUnits, kThreads);
  static constexpr int kNeighbours = sizeof(uint4) / sizeof(Element);

  using Gates = float[kGates];
  using Round = Exchange<kRows * kUnits * kClusterSize * sizeof(Element)>;

  // The steps take two copies of h in turn, so a block that is ahead overwrites nothing in use.
  // The weights that stay in shared memory follow this.
  struct Shared {
    typename Product::Hidden hidden[2];
    typename Product::Partials partials;
    uint4 exchanges[2];
  };

  static_assert(sizeof(Shared) + Product::kShape.in_shared * kThreads * sizeof(uint4) ==
                kSharedBytes);

  // One unit of one row.
  struct Item {
    bool is_real;
    Index row;
    Index steps;
    CellState state;
    Gates ahead[2] = {};  // The projections of the next two steps.
  };

  static int first_unit() { return blockIdx.x % kClusterSize * kUnits; }
  static bool is_item(int j) { return j * kThreads + threadIdx.x < kRows * kUnits; }
  static int row(int j) { return (j * kThreads + threadIdx.x) / kUnits % kRows; }
  static int unit(int j) { return (j * kThreads + threadIdx.x) % kUnits; }
  static Index real_unit(int j) { return min(first_unit() + unit(j), kWidth - 1); }

  // A warp takes part whole or not at all.
  template <class Visit>
  static __forceinline__ void for_each_item(Item (&items)[kOwn], const Visit& visit) {
    unrolled<kOwn>([&](int j) {
      if (j * kThreads + warp() * kWarpSize < kRows * kUnits) visit(j, items[j]);
    });
  }

  // Neighbouring lanes pool their units into 16 bytes, and each sends those to other blocks.
  __forceinline__ void publish(int j, const Item& item, int turn) const {
    const float own = first_unit() + unit(j) < kWidth ? item.state.hidden : 0.0F;
    unsigned word = __float_as_uint(own);
    if constexpr (kNeighbours == 8)
      word = narrow_pair<Element>(own, __shfl_down_sync(0xFFFFFFFF, own, 1));
    Pack<unsigned, 4> pooled;
    unrolled<4>([&](int w) {
      pooled.at[w] = __shfl_sync(0xFFFFFFFF, word, w * kNeighbours / 4, kNeighbours);
    });

    Element* const place =
        &shared_.hidden[turn][row(j)]
                       [Product::place_of(first_unit() + unit(j) / kNeighbours * kNeighbours)];
    unrolled<ceil_div(kClusterSize, kNeighbours)>([&](int further) {
      const int rank = further * kNeighbours + lane() % kNeighbours;
      if (is_item(j) && rank < kClusterSize)
        exchanges_[turn].publish_to(rank, reinterpret_cast<Pack<unsigned, 4>*>(place), pooled);
    });
  }

  __forceinline__ CellState advance(int j, CellState state, const Gates& p) const {
    Gates q;
    unrolled<kGates>([&](int gate) {
      q[gate] = -0.0F;
      for (const auto& part : shared_.partials) q[gate] += part[row(j)][gate * kUnits + unit(j)];
    });
    return next_state<kCell, (kNeighbours == 8)>(state, p, q);
  }

  Shared& shared_;
  Round exchanges_[2];
  Product product_;
};

}  // namespace tael::gpu
