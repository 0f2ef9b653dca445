#pragma once

#include "ir/graph.h"

namespace tael::cpu {

// Joins each product of lines with one factor for each, which is only added up, as in a masked
// mean, with its sum into one "WeightedSum" node, which never stores the products.
void fuse_weighted_sums(Graph& graph);

}  // namespace tael::cpu
