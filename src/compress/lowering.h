#pragma once

#include <map>
#include <span>
#include <string>
#include <vector>

#include "compress/layers.h"
#include "compress/rounding.h"

namespace tael::compress {

// A precision for each layer.
using Plan = std::vector<Precision>;

// Makes copies of a canonical graph with some layers in fewer bits. It keeps the weights that it
// has rounded, so that a search can try many plans.
class Lowering {
 public:
  // `ranges` has an entry for each of find_layers(graph), or is empty.
  explicit Lowering(Graph graph, std::vector<ColumnRanges> ranges = {});

  const Graph& graph() const { return graph_; }
  const std::vector<Layer>& layers() const { return layers_; }
  // The precisions that the graph came with.
  Plan unchanged() const;

  // Why the layer cannot have this precision, or nothing.
  std::string obstacle(size_t layer, Precision precision) const;
  // Whether it is so small that fewer bits would gain nothing.
  bool is_slight(size_t layer) const;

  // No layer may have an obstacle.
  Graph lower(std::span<const Precision> plan);

 private:
  std::string half_obstacle(size_t layer, Precision precision) const;
  const std::vector<Tensor>& rounded(size_t layer, Precision precision);

  Graph graph_;
  std::vector<Layer> layers_;
  std::vector<ColumnRanges> ranges_;
  std::map<std::pair<size_t, Precision>, std::vector<Tensor>> rounded_;
};

}  // namespace tael::compress
