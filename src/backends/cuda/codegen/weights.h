#pragma once

#include "backends/cuda/codegen/launch.h"
#include "base/buffer.h"

namespace tael::cuda {

// The bytes that kernels expect of these weights. TableShards, being addresses, are the runtime's.
Buffer pack_weights(const Graph& graph, const Weights& weights);

// The bits of the F32 or F64 value b for which x <= b is x <= bound, for every x of that type.
uint64_t bound_bits(DType dtype, double bound);

}  // namespace tael::cuda
