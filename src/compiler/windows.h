#pragma once

#include "compiler/rewriter.h"

// Passes on the operators of ops/convolution.h. None changes a bit.

namespace tael {

// A Rewriter rule. An Unfold takes over a padding with zeros before it and a slice of its windows
// after it, and goes if it is the identity.
std::optional<ValueId> simplify_unfold(Rewriter& rewriter, const Node& node);

// Gives each Linear or IntegerLinear that reads an Unfold that node's window and input, where
// accepts(product, unfold). The product then reads its windows in place. Value ids stay as they
// are. A backend calls it on its own copy of the graph, after pack_tokens.
void merge_windows(Graph& graph,
                   FunctionRef<bool(const Node& product, const Node& unfold)> accepts);

}  // namespace tael
