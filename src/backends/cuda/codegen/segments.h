#pragma once

#include <array>
#include <optional>
#include <vector>

#include "compiler/row_layout.h"
#include "compiler/token_packing.h"
#include "ir/graph.h"

namespace tael::cuda {

// The symbols of a call of one row, where the batch is the only one.
constexpr std::array<int64_t, 1> kOneRow{1};

// Nodes that run together, on the GPU or on the host.
struct Segment {
  bool on_gpu = false;

  // It has the whole graph's value ids. Its inputs and outputs are the values that cross its edge,
  // and may have any shape.
  Graph graph;
  std::optional<RowLayout> layout;  // The whole graph's.

  std::optional<TokenSymbol> tokens;

  // Whether all that crosses the edge leads with the batch, so that rows can go in chunks.
  bool divides_rows = false;
};

// Packs the graph's tokens, fuses it and splits it into segments, to be run in order. Nodes that
// have no kernel, as none that touches strings has, are left to the host, with the light ones that
// would otherwise cost a launch of their own.
std::vector<Segment> split_into_segments(Graph& graph);

}  // namespace tael::cuda
