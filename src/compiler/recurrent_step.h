#pragma once

#include "ops/recurrent.h"

namespace tael {

// One step of a recurrent layer as ordinary operators, with the same bits. R h is then a node of
// its own, which does not wait for the step's input. `projected` is [rows, 1, gates * width], and
// the results are those of add_recurrent.
std::vector<ValueId> add_recurrent_step(Graph& graph, const RecurrentInputs& inputs, Cell cell);

}  // namespace tael
