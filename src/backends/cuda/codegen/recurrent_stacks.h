#pragma once

#include "ir/graph.h"

namespace tael::cuda {

// Lets stacked recurrent layers run at once. A layer's steps follow one another and use little of
// the GPU, so its time is that of their latency. This cuts the sequence into a few spans, each with
// nodes of its own. A layer then takes one span while the layer below takes the next. No bit
// changes.
//
// It takes forward layers of one kind, over a sequence of a fixed length that every row fills.
void overlap_stacked_layers(Graph& graph);

}  // namespace tael::cuda
