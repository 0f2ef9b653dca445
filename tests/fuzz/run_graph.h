#pragma once

#include "ir/graph.h"

namespace tael::test {

// Whatever loads must be safe to run. Runs two rows on the reference, unless they would be large.
void run_graph(const Graph& graph);

}  // namespace tael::test
