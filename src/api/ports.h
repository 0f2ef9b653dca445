#pragma once

#include <vector>

#include "ir/graph.h"
#include "tael/model.h"

// A graph's inputs and outputs, as the API shows them.

namespace tael {

std::vector<TensorInfo> describe_inputs(const Graph& graph);
std::vector<TensorInfo> describe_outputs(const Graph& graph);

}  // namespace tael
