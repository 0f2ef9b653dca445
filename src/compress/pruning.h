#pragma once

#include <string>
#include <vector>

#include "compress/sample.h"

namespace tael::compress {

// The share to remove from each layer, rounded down.
struct PruningShares {
  double heads = 0.25;
  double channels = 0.25;
};

struct PrunedLayer {
  std::string name;  // Of the product that read them.
  bool is_heads = false;
  int64_t before = 0;
  int64_t after = 0;
  double error = 0;  // As Refit::error.
};

// Prunes the layers in order, and fits each to the original's output from the inputs that it now
// gets, so that it also makes up for those before it. Throws if nothing can be removed.
std::vector<PrunedLayer> prune(Graph& graph, const PruningShares& shares, const Sample& sample,
                               const Workbench& bench);

// "18 of 72 heads and 2304 of 9216 channels".
std::string summarize_pruning(std::span<const PrunedLayer> layers);

}  // namespace tael::compress
