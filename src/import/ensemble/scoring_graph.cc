#include "import/ensemble/scoring_graph.h"

#include <algorithm>

#include "import/document/scalars.h"
#include "ops/forest.h"
#include "ops/movement.h"

namespace tael {

std::vector<Column> feature_columns(int32_t count, const std::vector<std::string>& names,
                                    std::string_view default_prefix) {
  check_model(names.empty() || names.size() == count, "there are {} feature names for {} features",
              names.size(), count);
  std::vector<Column> columns(count);
  bool defaults = true;
  for (size_t i = 0; i < names.size() && defaults; ++i)
    defaults = names[i] == fmt::format("{}{}", default_prefix, i);
  if (defaults) return columns;

  std::vector<std::string_view> sorted(names.begin(), names.end());
  std::ranges::sort(sorted);
  if (const auto twice = std::ranges::adjacent_find(sorted); twice != sorted.end())
    fail(ErrorCode::InvalidModel, "two features are named {}", excerpt(*twice));
  for (size_t i = 0; i < names.size(); ++i) columns[i].name = names[i];
  return columns;
}

ValueId add_features_input(Graph& graph, DType dtype, std::vector<Column> columns) {
  const Dims dims{Dim::symbol(kBatchSymbol), static_cast<int64_t>(columns.size())};
  const auto is_plain = [](const Column& column) {
    return column.name.empty() && column.categories.empty() && column.position < 0;
  };
  if (std::ranges::all_of(columns, is_plain)) columns = {};
  return graph.add_input("features", {dtype, dims}, std::move(columns));
}

ValueId add_categories_input(Graph& graph, std::vector<Column> columns) {
  const Dims dims{Dim::symbol(kBatchSymbol), std::ssize(columns)};
  return graph.add_input("categories", {DType::String, dims}, std::move(columns));
}

// find_learned_values() reads this fact.
void list_known_codes(std::vector<Fact>& facts, size_t column, std::string_view codes) {
  facts.push_back({fmt::format("codes of column {}", column + 1), std::string(codes)});
}

ValueId add_ensemble(Graph& graph, ValueId features, Forest forest) {
  const auto shared = std::make_shared<const Forest>(std::move(forest));
  const size_t node = graph.nodes.size();
  const ValueId sums = add_forest(graph, features, shared);
  name_nodes(graph, node, "trees");
  const std::vector<int32_t> depths = tree_depths(*shared);
  graph.facts.push_back(
      {"trees", fmt::format("{}, with {} leaves, to depth {}", shared->trees.size(),
                            shared->leaves.size(), depths.empty() ? 0 : std::ranges::max(depths))});
  return sums;
}

void add_score_outputs(Graph& graph, ValueId score, ValueId margin,
                       const std::vector<std::string>& labels) {
  graph.outputs.push_back(
      {.name = "score", .value = score, .role = OutputRole::Score, .labels = labels});
  graph.outputs.push_back({.name = "margin",
                           .value = margin,
                           .role = OutputRole::Margin,
                           .on_request = true,
                           .labels = labels});
}

void add_class_outputs(Graph& graph, ValueId probabilities, ValueId margin,
                       const std::vector<std::string>& labels) {
  add_score_outputs(graph, probabilities, margin, labels);
  if (graph.type(probabilities).dims[1] != 2) return;
  graph.outputs.push_back(
      {.name = "probabilities", .value = probabilities, .on_request = true, .labels = labels});
  Output& score = graph.outputs.front();
  score.value = add_slice(graph, probabilities, 1, 1, 1);
  if (!labels.empty()) score.labels = {labels[1]};
}

void name_nodes(Graph& graph, size_t first_node, std::string_view name) {
  for (size_t i = first_node; i < graph.nodes.size(); ++i) graph.nodes[i].name = name;
}

}  // namespace tael
