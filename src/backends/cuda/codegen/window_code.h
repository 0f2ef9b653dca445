#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"

// How a product reads a convolution's windows in place. Its Unfold is then never stored.

namespace tael::cuda {

// Whether the node is an Unfold whose windows products can copy straight from its input.
bool is_copied_in_place(const Graph& graph, const Node& node);

// Whether the value is the result of such a node, and is neither stored nor part of a whole model.
bool has_window_rows(const KernelWriter& writer, ValueId value);

// For such a value, the WindowRows of kernels/windows.cuh.
std::string write_window_rows(KernelWriter& writer, ValueId value);

}  // namespace tael::cuda
