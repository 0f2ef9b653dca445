#pragma once

#include "backends/cuda/codegen/launch.h"
#include "base/buffer.h"

namespace tael::cuda {

// The bytes that kernels expect of these weights. TableShards, being addresses, are the runtime's.
Buffer pack_weights(const Graph& graph, const Weights& weights);

}  // namespace tael::cuda
