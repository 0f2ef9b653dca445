#pragma once

#include <optional>

#include "backends/cuda/codegen/kernel_writer.h"

// A wide recurrent layer as a loop of kernels: see kernels/recurrent_steps.cuh.

namespace tael::cuda {

// Beyond this, a cluster must read a part of a narrow R again at every step.
constexpr int64_t kWidestNarrowCluster = 512;

// Gives each layer that could run so the values which that needs, as further outputs.
void prepare_recurrent_steps(Graph& graph);

// The host launches the loop in turns of several steps, so that no graph grows with the length.
struct RecurrentLoop {
  WrittenStep start;
  WrittenStep count;  // Once in each turn.
  WrittenStep product;
  WrittenStep cells;  // Its argument of the kind Number is the step's place in its turn.
  Dim steps;
  int64_t turn_steps = 0;
};

// Empty unless the node is a Recurrent that is best run so. The writer only notes that question.
std::optional<RecurrentLoop> write_recurrent_loop(KernelWriter& writer, const Node& node);

}  // namespace tael::cuda
