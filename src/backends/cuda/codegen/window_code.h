#pragma once

#include <string>

#include "backends/cuda/codegen/kernel_writer.h"

// How a product reads a convolution's windows in place. Its Unfold is then never stored.

namespace tael::cuda {

// Whether the value is an Unfold's result that products can copy straight from the Unfold's input.
bool is_unfolded_in_place(const Graph& graph, ValueId value);

// For such a value, the WindowRows of kernels/windows.cuh. Empty for any other, and for one that is
// stored after all or is part of a whole model.
std::string write_window_rows(KernelWriter& writer, ValueId value);

}  // namespace tael::cuda
