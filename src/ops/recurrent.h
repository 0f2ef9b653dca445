#pragma once

#include "ops/op.h"

// One direction of one recurrent layer. F32; docs/internals/numerics.md has each cell's steps.

namespace tael {

// Engine files store these numbers. Gates lie side by side, in the order given.
enum class Cell : uint8_t {
  Lstm,           // Input, output, forget, candidate.
  Gru,            // Update, reset, candidate. The reset gate scales R h, as in PyTorch and Keras.
  GruResetFirst,  // The same gates, but the reset gate scales h.
  Tanh,
  Relu,
};

int gate_count(Cell cell);

struct RecurrentInputs {
  ValueId projected = 0;  // [rows, steps, gates * width]: W x + bias, from an ordinary MatMul.
  ValueId weights = 0;    // [width, gates * width]: R.
  ValueId hidden = 0;     // [rows, width]: h before the first step.

  // Lstm: c before the first step, [rows, width]. Gru: the bias that joins the candidate's R h
  // before the reset gate scales it, [width]. Absent for the other cells.
  std::optional<ValueId> extra;

  // I64 [rows]: how many leading steps of each row are real. The rest give zeros and leave the
  // state alone. A length below 0 or above `steps` fails its row alone.
  std::optional<ValueId> lengths;
};

// Recurrent: takes those inputs in that order, and has the attributes "cell" and "reverse". Gives
// h after every step [rows, steps, width], the last h [rows, width] and, for Lstm, the last c.
// In reverse, a row starts from its last real step.
extern const OpDef kRecurrent;
std::vector<ValueId> add_recurrent(Graph& graph, const RecurrentInputs& inputs, Cell cell,
                                   bool reverse);

Cell cell_of(const Node& node);
RecurrentInputs recurrent_inputs(const Node& node);

}  // namespace tael
