#pragma once

#include "ops/op.h"

// What Linear and IntegerLinear share: an input [..., k], constants, then an epilogue's extras.

namespace tael {

// Whether the node is one of the two.
bool is_linear(const Node& node);

// Those two, and Depthwise.
bool takes_epilogue(const Node& node);

// The type of the rows that it multiplies: its first input's or, with a window, that of Unfold.
TensorType product_rows(const Graph& graph, const Node& linear);

// The position of its first extra input.
int first_extra(const Node& linear);

// For their OpDefs. `apply_epilogue` takes the sums in the call's output.
void check_epilogue(const Graph& graph, const Node& linear, const TensorType& result);
void apply_epilogue(const Node& linear, const OpCall& call);
std::optional<int> carry_linear_axis(const Graph& graph, const Node& linear, int input, int axis,
                                     int output);

}  // namespace tael
