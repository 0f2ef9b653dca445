#pragma once

// A recurrent layer. A block takes one row through all its steps, with the state in shared memory
// and as much of R as fits in registers. R is packed as in linear.cuh.

#include "linear.cuh"
#include "recurrent_cell.cuh"

namespace tael::gpu {

// A thread computes kOwn columns of R h, and holds the first kHeldQuads quads of each.
template <Cell kCell, bool kReverse, int kWidth, int kRun, int kOwn, int kHeldQuads>
class RecurrentKernel {
 public:
  __forceinline__ RecurrentKernel(const float4* weights, void* scratch)
      : weights_(weights), state_(*static_cast<State*>(scratch)) {
#pragma unroll
    for (int q = 0; q < kHeldQuads; ++q) {
#pragma unroll
      for (int c = 0; c < kOwn; ++c) held_[q][c] = __ldg(weights + q * kColumns + column(c));
    }
  }

  // length(row) is the number of real steps.
  template <class Projected, class Hidden, class Extra, class Length, class Put>
  __forceinline__ void run(Share blocks, Index rows, Index steps, const Projected& projected,
                           const Hidden& hidden, const Extra& extra, const Length& length,
                           const Put& put, const LastState& last) {
    for (Index row = blocks.index; row < rows; row += blocks.count) {
      const Index real_steps = length(row);
      for_each_unit(4 * kQuads, [&](int unit) {
        const bool real = unit < kWidth;
        state_.hidden[unit] = real ? hidden(row * kWidth + unit) : 0.0F;
        state_.extra[unit] = 0.0F;
        if (real && kCell == Cell::Lstm) state_.extra[unit] = extra(row * kWidth + unit);
        if (real && kCell == Cell::Gru) state_.extra[unit] = extra(unit);
      });
      __syncthreads();

      const auto position = [&](Index step) {
        return row * steps + (kReverse ? real_steps - 1 - step : step);
      };
      const auto fetch = [&](Index step, Columns& p) {
        if (step >= real_steps) return;
#pragma unroll
        for (int c = 0; c < kOwn; ++c) p[c] = projected(position(step) * kColumns + column(c));
      };
      Columns next;
      fetch(0, next);
#pragma unroll 1
      for (Index step = 0; step < real_steps; ++step) {
        Columns p;
        for_each_column([&](int c, int) { p[c] = next[c]; });
        fetch(step + 1, next);
        open_gates(p);
        for_each_unit(kWidth, [&](int unit) {
          put(position(step) * kWidth + unit, state_.hidden[unit] = advance(unit));
        });
        __syncthreads();
      }

      for_each_element(this_block(), (steps - real_steps) * kWidth,
                       [&](Index i) { put((row * steps + real_steps) * kWidth + i, 0.0F); });
      for_each_unit(kWidth, [&](int unit) {
        last.hidden[row * kWidth + unit] = state_.hidden[unit];
        if constexpr (kCell == Cell::Lstm) last.cell[row * kWidth + unit] = state_.extra[unit];
      });
    }
  }

 private:
  static constexpr int kGates = gate_count(kCell);
  static constexpr int kColumns = kGates * kWidth;
  static constexpr int kCandidate = kColumns - kWidth;
  static constexpr int kQuads = ceil_div(kWidth, 4);
  static constexpr int kRunQuads = kRun / 4;

  using Columns = float[kOwn];

  struct State {
    alignas(16) float hidden[4 * kQuads];
    alignas(16) float extra[4 * kQuads];  // Lstm: c. Gru: the bias. GruResetFirst: r * h.
    float gates[kColumns];
    float candidate_p[kWidth];
  };

  // Threads past the last column repeat it.
  static int column(int c) {
    return min(c * kThreads + static_cast<int>(threadIdx.x), kColumns - 1);
  }

  template <class Visit>
  static __forceinline__ void for_each_column(const Visit& visit) {
#pragma unroll
    for (int c = 0; c < kOwn; ++c)
      if (c * kThreads + threadIdx.x < kColumns) visit(c, column(c));
  }

  template <class Visit>
  static __forceinline__ void for_each_unit(int count, const Visit& visit) {
#pragma unroll
    for (int first = 0; first < count; first += kThreads)
      if (first + threadIdx.x < count) visit(first + threadIdx.x);
  }

  __forceinline__ void multiply(const float* vector, Columns& totals) const {
    Columns sums = {};
#pragma unroll
    for (int c = 0; c < kOwn; ++c) totals[c] = -0.0F;

    const auto add_quad = [&](int q, const auto& weight) {
      const float4 x = reinterpret_cast<const float4*>(vector)[q];
      const bool ends_run = (q + 1) % kRunQuads == 0 || q + 1 == kQuads;
#pragma unroll
      for (int c = 0; c < kOwn; ++c) {
        sums[c] = add_products(x, weight(c), sums[c]);
        if (ends_run) totals[c] += sums[c];
        if (ends_run) sums[c] = 0.0F;
      }
    };
#pragma unroll
    for (int q = 0; q < kHeldQuads; ++q) add_quad(q, [&](int c) { return held_[q][c]; });
#pragma unroll 4
    for (int q = kHeldQuads; q < kQuads; ++q)
      add_quad(q, [&](int c) { return __ldg(weights_ + q * kColumns + column(c)); });
  }

  // Leaves each gate's value in State::gates. A Gru's candidate is left as its q.
  __forceinline__ void open_gates(const Columns& p) {
    Columns q;
    multiply(state_.hidden, q);
    for_each_column([&](int c, int at) {
      if (at < kCandidate || kGates != 3) {
        state_.gates[at] = open_gate<kCell, false>(at >= kCandidate, p[c] + q[c]);
      } else if constexpr (kCell == Cell::Gru) {
        state_.gates[at] = q[c];
        state_.candidate_p[at - kCandidate] = p[c];
      }
    });
    __syncthreads();

    if constexpr (kCell == Cell::GruResetFirst) {
      for_each_unit(kWidth,
                    [&](int unit) { state_.extra[unit] = gate(1, unit) * state_.hidden[unit]; });
      __syncthreads();
      multiply(state_.extra, q);
      for_each_column([&](int c, int at) {
        if (at >= kCandidate) state_.gates[at] = open_gate<kCell, false>(true, p[c] + q[c]);
      });
      __syncthreads();
    }
  }

  __forceinline__ float gate(int index, int unit) const {
    return state_.gates[index * kWidth + unit];
  }

  // The unit's next h.
  __forceinline__ float advance(int unit) {
    const CellState before{state_.hidden[unit], state_.extra[unit]};
    float gates[kGates];
    unrolled<kGates>([&](int index) { gates[index] = gate(index, unit); });
    if constexpr (kCell == Cell::Gru)
      gates[2] = open_gate<kCell, false>(
          true, candidate_sum(before, gates[1], state_.candidate_p[unit], gates[2]));
    const CellState after = state_from_gates<kCell, false>(before, gates);
    if constexpr (kCell == Cell::Lstm) state_.extra[unit] = after.extra;
    return after.hidden;
  }

  const float4* const weights_;
  State& state_;
  float4 held_[kHeldQuads > 0 ? kHeldQuads : 1][kOwn];
};

}  // namespace tael::gpu
