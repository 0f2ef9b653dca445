#pragma once

#include <optional>
#include <string_view>

#include "import/hybrid/graph_copy.h"
#include "import/hybrid/leaves.h"

namespace tael::hybrid {

// The forest's part of a joined graph, and what the network may take from it.
class Sources {
 public:
  // Copies `trees`, which must have one forest, into `graph`. Both must outlive this.
  Sources(const Graph& trees, std::optional<int32_t> leaf_stride, Graph& graph);

  // A matrix with a row for each of the batch. Throws InvalidModel for an unknown name.
  ValueId get(std::string_view name);

  // The result of the graph's last node, computed in a cheaper way if there is one.
  ValueId cheapen_last_node();

 private:
  ValueId features();
  ValueId output(OutputRole role);
  const LeafIds& leaf_ids();
  ValueId named_leaves(ValueId last);

  const Graph& trees_;
  const Node& forest_;
  std::optional<int32_t> leaf_stride_;
  Graph& graph_;
  GraphCopy copy_;
  std::optional<LeafIds> leaf_ids_;
  std::optional<ValueId> one_hot_;
};

}  // namespace tael::hybrid
