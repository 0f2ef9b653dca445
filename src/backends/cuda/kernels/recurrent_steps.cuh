#pragma once

// A recurrent layer whose R is too large to stay in one cluster, or that has very many rows. Each
// step is then two kernels over the whole GPU: an ordinary product for R h, and these cells. The
// state lies in the layer's last outputs, and a thread takes one unit of one row.

#include "recurrent_cell.cuh"

namespace tael::gpu {

// put_factor() stores h once more, if the product takes it in a narrower type.
template <Cell kCell, bool kReverse, int kWidth, bool kQuick, class Extra, class PutFactor>
struct RecurrentSteps {
  Index rows;
  const Extra& extra;
  const PutFactor& put_factor;
  LastState last;

  template <class Hidden>
  __forceinline__ void start(Share blocks, const Hidden& hidden) const {
    for_each_element(blocks, rows * kWidth, [&](Index own) {
      keep(own, {hidden(own), kCell == Cell::Lstm ? extra(own) : 0.0F});
    });
  }

  // `products` is R h. The others are as in RecurrentKernel::run.
  template <class Projected, class Length, class Put, class Await>
  __forceinline__ void advance(Share blocks, Index step, Index steps, const float* products,
                               const Projected& projected, const Length& length, const Put& put,
                               const Await& await_inputs) const {
    constexpr int kGates = gate_count(kCell);
    for_each_element(blocks, step < steps ? rows * kWidth : 0, [&](Index own) {
      const Index row = own / kWidth;
      const Index unit = own % kWidth;
      const Index real_steps = length(row);
      if (step >= real_steps) {
        await_inputs();
        put((row * steps + step) * kWidth + unit, 0.0F);
        return;
      }
      const Index position = row * steps + (kReverse ? real_steps - 1 - step : step);
      float p[kGates];
      float q[kGates];
      unrolled<kGates>(
          [&](int gate) { p[gate] = projected((position * kGates + gate) * kWidth + unit); });
      CellState state{0, kCell == Cell::Gru ? extra(unit) : 0.0F};
      await_inputs();
      unrolled<kGates>(
          [&](int gate) { q[gate] = products[(row * kGates + gate) * kWidth + unit]; });
      state.hidden = last.hidden[own];
      if constexpr (kCell == Cell::Lstm) state.extra = last.cell[own];
      state = next_state<kCell, kQuick>(state, p, q);
      keep(own, state);
      put(position * kWidth + unit, state.hidden);
    });
  }

  __forceinline__ void keep(Index own, CellState state) const {
    last.hidden[own] = state.hidden;
    if constexpr (kCell == Cell::Lstm) last.cell[own] = state.extra;
    put_factor(own, state.hidden);
  }
};

}  // namespace tael::gpu
