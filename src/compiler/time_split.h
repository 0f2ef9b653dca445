#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tael {

// A graph in which whatever is computed for each position in time is computed twice: for the older
// positions, and for the newest.
struct TimeSplit {
  // Its inputs are the newest tick, then the older ones or the states. Its outputs are the
  // model's, then the next value of each state that the split made.
  Graph graph;
  std::vector<Tensor> first_states;  // Of those states, which are the last inputs.
  int recurrent_layers = 0;          // That step along the time axis.
};

// Takes a graph whose shapes are constant and whose first input holds the ticks. With `carried`,
// there are no older positions, and each recurrent layer takes its state as inputs unless it
// already does.
TimeSplit split_time(const Graph& graph, int time_axis, bool carried);

}  // namespace tael
