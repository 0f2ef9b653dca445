#pragma once

#include "ir/graph.h"

// The compiler rewrites a graph in two stages. The first may change rounding, so it runs once, and
// an engine file keeps its result. The second changes no bit, so a backend runs it at every load,
// and a later release is free to do it better. Passes go by what nodes compute, not by a model's or
// a layer's name. Each has a header of its own in this folder.

namespace tael {

// Runs the passes that may change rounding: constant folding, products with constant weights to
// Linear, and biases and norms folded into them. An engine file holds the result, which therefore
// defines the model's bits. Outputs on request are kept.
void canonicalize(Graph& graph);

// Runs the passes that change no bit: chains of Maps become one, and a Map after a Linear becomes
// its epilogue. Value ids stay as they are. A backend calls it on its own copy of the graph.
void fuse(Graph& graph);

// Drops the nodes and constants that no output needs. Value ids stay as they are.
void remove_dead_code(Graph& graph);

}  // namespace tael
