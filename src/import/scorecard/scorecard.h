#pragma once

#include <string_view>

#include "ir/graph.h"

namespace tael {

// Whether the text is a CSV file with the columns Variable, Bin and Points.
bool is_scorecard(std::string_view text);

// Reads the points table of optbinning or scorecardpy as a forest with a tree for each variable,
// whose leaves are numbered as its bins. The score is the sum of the points.
Graph import_scorecard(std::string_view text);

}  // namespace tael
