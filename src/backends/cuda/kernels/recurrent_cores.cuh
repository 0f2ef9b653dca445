#pragma once

// An LSTM or a GRU whose R h is a float16 or bfloat16 product on the tensor cores. A block takes 4
// rows through all their steps. R stays in registers, laid out so that one lane gets all the gates
// of one unit of one row, and keeps that unit's state in float32. A step then has a single barrier.

#include "recurrent_cell.cuh"
#include "tensor_cores.cuh"

namespace tael::gpu {

// A warp has 8 units, and the block has a warp for every 8 of kWidth rounded up to 16.
template <class Element, Cell kCell, bool kReverse, int kWidth>
  requires(kCell == Cell::Lstm || kCell == Cell::Gru)
class RecurrentByCores {
 public:
  __forceinline__ RecurrentByCores(const float* weights, void* scratch)
      : hidden_(static_cast<HiddenRows*>(scratch)) {
    const auto pair = [&](int gate, int k) {
      const auto at = [&](int line) {
        return gate < kGates && line < kWidth ? weights[line * kColumns + gate * kWidth + unit()]
                                              : 0.0F;
      };
      return narrow_pair<Element>(at(k), at(k + 1));
    };
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const int k = 16 * step + lane() % 4 * 2;
#pragma unroll
      for (int gate = 0; gate < 4; gate += 2) {
        held_[step][gate / 2] = {pair(gate, k), pair(gate + 1, k), pair(gate, k + 8),
                                 pair(gate + 1, k + 8)};
      }
    }
  }

  // As RecurrentKernel::run.
  template <class Projected, class Hidden, class Extra, class Length, class Put>
  __forceinline__ void run(Share blocks, Index rows, Index steps, const Projected& projected,
                           const Hidden& hidden, const Extra& extra, const Length& length,
                           const Put& put, const LastState& last) const {
    for (Index first = blocks.index * kRows; first < rows; first += blocks.count * kRows) {
      const bool is_real = first + lane() % kRows < rows && padded_unit() < kWidth;
      const Index row = min(first + lane() % kRows, rows - 1);
      const Index real_steps = length(row);
      const Index own = row * kWidth + unit();
      CellState state{hidden(own), extra(kCell == Cell::Lstm ? own : unit())};

      const auto position = [&](Index step) {
        return row * steps + (kReverse && step < real_steps ? real_steps - 1 - step : step);
      };
      const auto fetch = [&](Index step, Gates& p) {
        if (step >= real_steps) return;
#pragma unroll
        for (int gate = 0; gate < kGates; ++gate)
          p[gate] = projected(position(step) * kColumns + gate * kWidth + unit());
      };
      Gates ahead[kAhead] = {};
#pragma unroll
      for (int j = 0; j < kAhead; ++j) fetch(j, ahead[j]);

      __syncthreads();
#pragma unroll 1
      for (Index done = 0; done < steps; done += kAhead) {
#pragma unroll
        for (int j = 0; j < kAhead; ++j) {
          const Index step = done + j;
          if (step >= steps) break;
          const CellState next = advance(state, ahead[j], hidden_[j % 2]);
          fetch(step + kAhead, ahead[j]);
          if (step < real_steps) state = next;
          if (is_real)
            put(position(step) * kWidth + unit(), step < real_steps ? next.hidden : 0.0F);
        }
      }
      if (is_real) last.hidden[own] = state.hidden;
      if (is_real && kCell == Cell::Lstm) last.cell[own] = state.extra;
    }
  }

 private:
  static constexpr int kRows = 4;
  static constexpr int kGates = gate_count(kCell);
  static constexpr int kColumns = kGates * kWidth;
  static constexpr int kSteps = ceil_div(kWidth, 16);
  static constexpr int kAhead = 4;  // Steps whose projections are on their way.
  static_assert(kThreads == 2 * kSteps * kWarpSize);

  using Gates = float[4];
  using HiddenRows = Element[kRows][16 * kSteps + 8];

  static int padded_unit() { return 8 * warp() + lane() / 4; }
  static int unit() { return min(padded_unit(), kWidth - 1); }

  // R h. Each row stands twice in the operand, so that a lane's first sums are of its own row.
  __forceinline__ void multiply(float own_hidden, HiddenRows& rows, Gates& q) const {
    rows[lane() % kRows][padded_unit()] =
        math::cast<Element>(padded_unit() < kWidth ? own_hidden : 0.0F);
    __syncthreads();
    float sums[2][4] = {};
#pragma unroll
    for (int step = 0; step < kSteps; ++step) {
      const auto* h = reinterpret_cast<const unsigned*>(rows[lane() / 8]) + 8 * step + lane() % 4;
      add_step<Element>(held_[step][0], h[0], h[4], sums[0]);
      add_step<Element>(held_[step][1], h[0], h[4], sums[1]);
    }
#pragma unroll
    for (int gate = 0; gate < 4; ++gate) q[gate] = sums[gate / 2][gate % 2 * 2];
  }

  __forceinline__ CellState advance(CellState state, const Gates& p, HiddenRows& rows) const {
    Gates q;
    multiply(state.hidden, rows, q);
    return next_state<kCell, true>(state, p, q);
  }

  HiddenRows* const hidden_;  // Two, which the steps take in turn.
  uint4 held_[kSteps][2];
};

}  // namespace tael::gpu
