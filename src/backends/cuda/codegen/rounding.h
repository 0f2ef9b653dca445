#pragma once

#include <string_view>

#include "ir/graph.h"

namespace tael::cuda {

// RoundRows(x, gains, offsets) gives the integers that IntegerLinear rounds x to, and the step of
// each row.
constexpr std::string_view kRoundRows = "RoundRows";

// Of an IntegerLinear after round_input().
constexpr int kScalesInput = 3;
constexpr int kStepsInput = 4;

// Adds the nodes that give an IntegerLinear integers for its input, and the steps in place of its
// gains. Its weights become int8. `unfold` is the node that makes that input, if it is an Unfold.
//
// Where a convolution has one fixed grid, an element has the same level in every window. It is then
// rounded once, before it is unfolded, and the product reads the windows in place.
void round_input(Graph& graph, Node& product, const Node* unfold);

// What an Unfold gives for a tap that is outside. For such levels it is that of zero, and else 0.
int64_t padding_level(const Node& unfold);

}  // namespace tael::cuda
