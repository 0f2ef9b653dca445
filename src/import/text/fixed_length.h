#pragma once

#include <span>

#include "ir/graph.h"

namespace tael {

// Puts `length` in place of these symbols in every shape and attribute, and numbers the other
// symbols anew. Throws InvalidModel if a requirement of the graph can then never hold.
void fix_symbols(Graph& graph, std::span<const int> fixed, int64_t length);

}  // namespace tael
