#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "ir/forest.h"
#include "ir/graph.h"

// Every tree library's model becomes the same graph: an input of features, one Forest node that
// gives the margin, and a link function after it. This folder holds the parts that their importers
// share. trees.h builds the forest, and checks that a file's nodes do form trees.

namespace tael {

// A column for each feature. If there are no names, or they are the library's defaults
// (`default_prefix` and the position), the columns have no names.
std::vector<Column> feature_columns(int32_t count, const std::vector<std::string>& names,
                                    std::string_view default_prefix);

// The input "features" [batch, columns].
ValueId add_features_input(Graph& graph, DType dtype, std::vector<Column> columns);

// The input "categories" [batch, columns], of strings.
ValueId add_categories_input(Graph& graph, std::vector<Column> columns);

// Says which numbers training saw in a column of codes, so that a table's others are counted as
// unknown. `codes` has spaces between them, or is kAnyCode. `column` counts from 0.
constexpr std::string_view kAnyCode = "0 and up";
void list_known_codes(std::vector<Fact>& facts, size_t column, std::string_view codes);

// The Forest node, and a fact that describes it.
ValueId add_ensemble(Graph& graph, ValueId features, Forest forest);

// The outputs "score" and, on request, "margin".
void add_score_outputs(Graph& graph, ValueId score, ValueId margin,
                       const std::vector<std::string>& labels = {});

// The same for a classifier that has a column for each class. Of two, the score is the second's
// probability, and both are the output "probabilities", on request.
void add_class_outputs(Graph& graph, ValueId probabilities, ValueId margin,
                       const std::vector<std::string>& labels = {});

// Names the nodes from `first_node` on, so that `inspect` shows what each is for.
void name_nodes(Graph& graph, size_t first_node, std::string_view name);

}  // namespace tael
