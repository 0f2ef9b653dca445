#pragma once

#include <string_view>

#include "import/document/document.h"
#include "ir/graph.h"

// A scorecard is a table that gives points for each bin of each variable. The libraries write their
// bins as labels for people, such as "[1.5, 3.0)", so most of the work is to read those exactly,
// and to refuse gaps and overlaps.

namespace tael {

// Whether the text is a CSV file with the columns Variable, Bin and Points, or with toad's.
bool is_scorecard(std::string_view text);

// Reads the points table of optbinning, scorecardpy or toad as a forest with a tree for each
// variable, whose leaves are numbered as its bins. The score is the sum of the points.
Graph import_scorecard(std::string_view text);

// The same for the JSON that toad exports.
bool is_scorecard(const Element& root);
Graph import_scorecard(const Element& root);

}  // namespace tael
