#pragma once

// A step of one unit of a recurrent layer, as docs/internals/numerics.md has it.

#include "quick_math.cuh"

namespace tael::gpu {

// As in ops/recurrent.h.
enum class Cell { Lstm, Gru, GruResetFirst, Tanh, Relu };

struct LastState {
  float* hidden;
  float* cell;
};

struct CellState {
  float hidden;
  float extra;  // Lstm: c. Gru: the candidate's bias.
};

// p and q have an element for each gate. kQuick takes the functions of quick_math.cuh.
template <Cell kCell, bool kQuick>
  requires(kCell != Cell::GruResetFirst)
__forceinline__ CellState next_state(CellState state, const float* p, const float* q) {
  const auto gate = [&](int index) {
    return kQuick ? quick_sigmoid(p[index] + q[index]) : math::sigmoid(p[index] + q[index]);
  };
  const auto tanh = [](float x) { return kQuick ? quick_tanh(x) : math::tanh(x); };
  if constexpr (kCell == Cell::Lstm) {
    const float cell = gate(2) * state.extra + gate(0) * tanh(p[3] + q[3]);
    return {gate(1) * tanh(cell), cell};
  } else if constexpr (kCell == Cell::Gru) {
    const float update = gate(0);
    const float candidate = tanh(p[2] + gate(1) * (q[2] + state.extra));
    return {(1.0F - update) * candidate + update * state.hidden, state.extra};
  } else {
    return {kCell == Cell::Tanh ? tanh(p[0] + q[0]) : math::relu(p[0] + q[0])};
  }
}

}  // namespace tael::gpu
