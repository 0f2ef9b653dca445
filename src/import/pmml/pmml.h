#pragma once

#include <string_view>

#include "ir/graph.h"

// PMML describes how to score one row: named fields, expressions over them, and models that may
// hold other models. Reading it has two steps. First each field, test and result becomes a
// *scalar*, which is one float64 for each row (scalar_graph.h). NaN stands for a missing value, and
// a text is a number in a dictionary (terms.h). Then the scalars that the outputs need are written
// as a graph, in which those that are computed alike share a node, and trees share a forest.

namespace tael {

// Whether the text is XML whose root is PMML.
bool is_pmml(std::string_view text);

// The graph takes the numbers as "features", F64, and the texts as "categories"; each is there only
// if the model has such fields. Throws Unsupported, with the line, for a part that it cannot take.
Graph import_pmml(std::string_view text);

}  // namespace tael
