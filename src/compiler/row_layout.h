#pragma once

#include <optional>
#include <vector>

#include "ir/graph.h"

namespace tael {

// Proof that a graph computes each row alone, so that calls may be split and merged along the first
// axis of its inputs and outputs.
struct RowLayout {
  // By value id: element i belongs to row (i / stride) % batch. Empty for a value that is the same
  // for all rows.
  std::vector<std::optional<Dim>> strides;
};

// Empty unless every input and output leads with the batch and no node mixes rows.
std::optional<RowLayout> find_row_layout(const Graph& graph);

// For a graph that has no such layout, the first cause, as a clause for its user.
std::string why_rows_are_not_alone(const Graph& graph);

}  // namespace tael
