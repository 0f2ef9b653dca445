#pragma once

#include <span>
#include <vector>

#include "ir/graph.h"

namespace tael::compress {

// Heads or channels that some products make and that just one product reads, so that they can be
// removed from both sides.
struct Prunable {
  int reader = 0;
  std::vector<int> nodes;  // In order: the products that make them, and all between.
  bool is_heads = false;
  int64_t units = 0;
  int64_t unit_width = 1;
};

// In the order of their readers.
std::vector<Prunable> find_prunables(const Graph& graph);

// Shrinks the group to the units that are kept, and gives its reader these constants. Nodes and
// values keep their numbers.
void shrink(Graph& graph, const Prunable& group, const std::vector<bool>& kept_units,
            const Tensor& weights, const Tensor& bias);

}  // namespace tael::compress
