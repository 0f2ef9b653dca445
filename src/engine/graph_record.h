#pragma once

#include <span>
#include <string>
#include <vector>

#include "base/buffer.h"
#include "ir/graph.h"

namespace tael {

// A graph as the engine file holds it: a description, and the numeric constants that it refers to.
struct GraphRecord {
  Buffer description;
  std::vector<Buffer> tensors;
  std::vector<Buffer> packed_forests;  // Forest::packed of each, in order. A cache.
};

GraphRecord encode_graph(const Graph& graph);

// Rebuilds the graph node by node, so that it passes the same checks as an imported one.
Graph decode_graph(const GraphRecord& record);

}  // namespace tael
