#pragma once

#include <cstdint>
#include <vector>

#include "ir/graph.h"

namespace tael {

// Values for the symbols: `rows` for the batch, and for the others `length`, or the nearest value
// that meets the graph's requirements.
std::vector<int64_t> sample_symbols(const Graph& graph, int64_t rows, int64_t length);

// Made-up inputs, the same on every run. A column that a forest reads is spread over its
// thresholds, one with categories over those, and an index over the first `table_share` of its
// table. Other floats are normal, and other integers are 1, which suits a mask.
std::vector<Tensor> sample_inputs(const Graph& graph, Symbols symbols, double table_share = 1);

}  // namespace tael
