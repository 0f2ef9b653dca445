#pragma once

#include <array>
#include <vector>

#include "decision/graph/live_graph.h"

namespace tael::graph {

constexpr Time kSecond = 1'000'000;

enum class Draw : uint8_t { Even, Newest };

// What is sampled around the seeds, and where it goes. docs/reference/graphs.md has the layout.
//
// The near slots come first: each seed, followed by `fanout[0]` of its neighbours. Then come
// `fanout[1]` neighbours of each near slot, in that order.
struct SubgraphShape {
  GraphSchema schema;
  std::vector<int> seed_types;
  std::array<int, 2> fanout{};
  Draw draw = Draw::Even;
  Time window = 0;
  std::vector<Time> count_windows;  // Ascending, and none longer than `window`.
  int width = 0;                    // Columns beyond fixed_columns() tell the edge's age.

  int near_slots() const { return static_cast<int>(seed_types.size()) * (1 + fanout[0]); }
  int slots() const { return near_slots() * (1 + fanout[1]); }
  int mask_bytes() const { return (slots() + 7) / 8; }

  // Where each group of columns starts. The node's type comes first.
  int role_column() const { return schema.node_types; }
  int value_column(int kind) const {
    int column = role_column() + schema.roles();
    for (int before = 0; before < kind; ++before) column += schema.kinds[before].values;
    return column;
  }
  int count_column(int role) const {
    return value_column(schema.roles() / 2) + role * static_cast<int>(count_windows.size());
  }
  int fixed_columns() const { return count_column(schema.roles()); }
};

}  // namespace tael::graph
