#pragma once

#include <map>

#include "ir/graph.h"

namespace tael::cpu {

// Joins each look-up whose rows are only added up, as in an embedding bag or a hybrid's first
// layer, with its sum into one "GatherSum" node, which never stores the rows. Returns the Gather
// that each stands for, by the new node's output, since that is the node to blame for a bad index.
std::map<ValueId, Node> fuse_gather_sums(Graph& graph);

}  // namespace tael::cpu
