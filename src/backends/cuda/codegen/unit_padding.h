#pragma once

#include "ir/graph.h"

namespace tael::cuda {

// Lets a narrow product copy its input in whole units of 16 bytes. Returns x, which is F32, with
// zeros after its last axis. The weights [taps * channels, n] get rows of zeros to match.
ValueId pad_to_units(Graph& graph, ValueId x, int64_t taps, ValueId& weights);

}  // namespace tael::cuda
