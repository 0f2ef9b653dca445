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

constexpr int gate_count(Cell cell) {
  return cell == Cell::Lstm ? 4 : cell == Cell::Gru || cell == Cell::GruResetFirst ? 3 : 1;
}

// In all of these, kQuick takes the functions of quick_math.cuh.

template <bool kQuick>
__forceinline__ float cell_tanh(float x) {
  return kQuick ? quick_tanh(x) : math::tanh(x);
}

// A gate's value, from its p + q. The last gate is the candidate.
template <Cell kCell, bool kQuick>
__forceinline__ float open_gate(bool is_candidate, float sum) {
  if (!is_candidate) return kQuick ? quick_sigmoid(sum) : math::sigmoid(sum);
  return kCell == Cell::Relu ? math::relu(sum) : cell_tanh<kQuick>(sum);
}

// What a Gru's candidate has in place of p + q.
__forceinline__ float candidate_sum(CellState state, float reset, float p, float q) {
  return p + reset * (q + state.extra);
}

// From the values of all the gates.
template <Cell kCell, bool kQuick>
__forceinline__ CellState state_from_gates(CellState state, const float* gates) {
  if constexpr (kCell == Cell::Lstm) {
    const float cell = gates[2] * state.extra + gates[0] * gates[3];
    return {gates[1] * cell_tanh<kQuick>(cell), cell};
  } else if constexpr (gate_count(kCell) == 3) {
    return {(1.0F - gates[0]) * gates[2] + gates[0] * state.hidden, state.extra};
  } else {
    return {gates[0]};
  }
}

// p and q have an element for each gate.
template <Cell kCell, bool kQuick>
  requires(kCell != Cell::GruResetFirst)
__forceinline__ CellState next_state(CellState state, const float* p, const float* q) {
  constexpr int kCandidate = gate_count(kCell) - 1;
  float gates[kCandidate + 1];
  unrolled<kCandidate>([&](int j) { gates[j] = open_gate<kCell, kQuick>(false, p[j] + q[j]); });
  float sum = p[kCandidate] + q[kCandidate];
  if constexpr (kCell == Cell::Gru) sum = candidate_sum(state, gates[1], p[2], q[2]);
  gates[kCandidate] = open_gate<kCell, kQuick>(true, sum);
  return state_from_gates<kCell, kQuick>(state, gates);
}

}  // namespace tael::gpu
