#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tael {

// How a model of sequences is to be run one tick at a time.
struct TickOptions {
  // Whether the model's state goes on from tick to tick. If not, each prediction is the model's
  // for the last `window` ticks.
  bool carried = false;
  int64_t window = 0;  // 0 takes the length that the model fixes.

  // For a model that takes its state as inputs, beside those that the graph declares.
  std::vector<State> states;
  // Of the input. Empty takes the axis that a recurrent layer steps along, or else axis 1.
  std::optional<int> time_axis;
};

// A model as the work that can be done before a tick arrives, and the work that needs the tick.
// Together they give the model's own bits. Every shape is constant, for one sequence.
struct TickSplit {
  // Takes the history: the older ticks of a window, or else each state. It may have no outputs.
  Graph early;
  // Takes the tick, then the outputs of `early`. Gives the predictions, then the next states.
  Graph late;

  int64_t window = 1;  // 1 where the state is carried.
  int time_axis = 0;
  std::vector<Tensor> first_states;
};

// Takes a canonical graph with one float32 input beside its states. Any such graph can slide. To
// carry state, time must pass only through recurrent layers; anything else is refused by name.
TickSplit split_for_ticks(const Graph& graph, const TickOptions& options);

}  // namespace tael
