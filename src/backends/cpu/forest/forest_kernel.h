#pragma once

#include <memory>

#include "backends/cpu/kernel.h"

namespace tael::cpu {

// The KernelFactory for Forest and ForestLeaves. Rows are turned into byte codes (codes.h). They
// are swept through the tops of the trees with vectors (crown.h, level_sweep.h), and walk what is
// left (walk.h). A collector makes the result from the leaves (collector.h).
//
// It declines only what outgrows its layouts: a tree of 16 million nodes, or a gigabyte of
// category tables.
std::unique_ptr<Kernel> make_forest_kernel(const Graph& graph, const Node& node, Isa isa);

// Sets Forest::packed of each forest that sums constant leaves, so that its kernel need not pack
// it.
void pack_forests(Graph& graph);

}  // namespace tael::cpu
