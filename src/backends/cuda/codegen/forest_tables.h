#pragma once

#include "backends/cuda/codegen/launch.h"
#include "base/buffer.h"

// A forest in the forms of kernels/forest_layout.h.

namespace tael::cuda {

// Whether the ForestNodes of this Forest or ForestLeaves are CompactNodes.
bool has_compact_nodes(const Graph& graph, const Node& node);

Buffer pack_forest(const Graph& graph, const Node& node, Weights::Form form);

// The bits of the F32 or F64 value b for which x <= b is x <= bound, for every x of that type.
uint64_t bound_bits(DType dtype, double bound);

}  // namespace tael::cuda
