#pragma once

#include "backends/cpu/kernel.h"

namespace tael::cpu {

// A KernelFactory, for a Lookup of strings.
std::unique_ptr<Kernel> make_text_lookup_kernel(const Graph& graph, const Node& node, Isa isa);

}  // namespace tael::cpu
