#pragma once

#include <string>

#include "backends/cuda/codegen/cluster_shapes.h"
#include "backends/cuda/codegen/kernel_writer.h"

// What the code for all the recurrent kernels shares. Each takes a Recurrent node.

namespace tael::cuda {

Recurrence describe_recurrence(const KernelWriter& writer, const Node& node);

// Two of each kernel's template arguments: the cell, and whether it runs in reverse.
std::string cell_text(const Node& node);
// The function that gives a row's real steps.
std::string write_length(KernelWriter& writer, const Node& node, const std::string& steps);
// The LastState of kernels/recurrent_cell.cuh.
std::string write_last_state(KernelWriter& writer, const Node& node);

}  // namespace tael::cuda
