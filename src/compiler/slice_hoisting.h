#pragma once

#include "compiler/rewriter.h"

namespace tael {

// Computes only the positions that are read. A classifier that reads its encoder's first token, for
// one, then runs most of the last layer on that token alone. So does one that picks each row's last
// real token.
void hoist_slices(Graph& graph);

// A Rewriter rule. PyTorch's tracer writes x[arange(rows), i] as a look-up among all the rows'
// tokens. This makes a Pick of it, which keeps rows apart. An i outside the row then counts from
// its end or fails it, as in PyTorch and in a call of that row alone, and never reads a neighbour.
std::optional<ValueId> pick_within_rows(Rewriter& rewriter, const Node& node);

}  // namespace tael
