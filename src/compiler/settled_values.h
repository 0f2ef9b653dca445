#pragma once

#include "ir/graph.h"

namespace tael {

// Some values come from no input, yet are not constant, since they depend on a length: a causal
// mask, or a table of rotary angles. A backend need compute them only when a length changes.
//
// By value id: whether it depends on no input, on none of the `changing` symbols, and on no node
// that could reject a row.
std::vector<bool> find_settled_values(const Graph& graph, std::span<const int> changing);

}  // namespace tael
