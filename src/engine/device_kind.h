#pragma once

#include <string>

#include "engine/backend.h"

// An engine with FP16 or BF16 products is *device-bound*: its bits are the same on all devices of
// one kind, and may differ on another. See docs/internals/numerics.md.

namespace tael {

// Whether a CPU may run the node on its instructions for BF16. An engine file of release 0.1.0 has
// no such node, and so keeps its bits.
bool may_use_bfloat_instructions(const Graph& graph, const Node& node);

// The kind of device that the graph's bits are bound to when this backend runs it: "cuda", "cpu"
// or, with such a node, the CPU's description, which names its instructions.
std::string device_kind(const Graph& graph, const Backend& backend);

}  // namespace tael
