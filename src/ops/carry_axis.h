#pragma once

#include "ops/op.h"

// The rules for OpDef::carry_axis that several operators share.

namespace tael {

// Every axis, matched from the last, as broadcasting does.
std::optional<int> carry_broadcast_axis(const Graph& graph, const Node& node, int input, int axis,
                                        int output);

// Every axis but the attribute "axis".
std::optional<int> carry_other_axes(const Graph& graph, const Node& node, int input, int axis,
                                    int output);

// Every axis of the first input but its last.
std::optional<int> carry_leading_axes(const Graph& graph, const Node& node, int input, int axis,
                                      int output);

}  // namespace tael
