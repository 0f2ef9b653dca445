#include "explain/forest_model.h"

#include <algorithm>

#include "explain/input_rows.h"
#include "ops/forest.h"

namespace tael {

std::optional<ForestModel> ForestModel::find(const Graph& graph, const RowSchema& schema,
                                             const Backend& backend, Combinations combinations) {
  // Any forest before the last may only prepare columns, as one that sorts numbers into bins does.
  const auto last =
      std::ranges::find(graph.nodes.rbegin(), graph.nodes.rend(), kForest.name, &Node::op);
  if (last == graph.nodes.rend()) return {};
  const Node& node = *last;
  ForestModel model{.forest = whole_forest(node.get<std::shared_ptr<const Forest>>("forest"))};
  const Forest& forest = *model.forest;
  if (forest.aggregate != Aggregate::Sum || std::ranges::any_of(forest.leaves, &Leaf::linear))
    return {};

  auto outputs = find_scalings(graph, node.outputs[0], graph.outputs[0].value);
  if (!outputs) return {};
  auto sources = find_column_sources(graph, schema, node.inputs[0], combinations);
  if (!sources || std::ssize(*sources) != forest.feature_count) return {};
  model.outputs = std::move(*outputs);
  model.column_sources = std::move(*sources);

  const auto input = std::ranges::find(graph.inputs, node.inputs[0], &Input::value);
  model.input = static_cast<int32_t>(input - graph.inputs.begin());
  if (input == graph.inputs.end()) {
    Graph start = graph;
    start.outputs = {{.name = "columns", .value = node.inputs[0]}};
    model.preparation = std::make_shared<const Engine>(std::move(start), backend);
  }
  return model;
}

ColumnReader::ColumnReader(const ForestModel& model)
    : input_(model.input), columns_(model.forest->feature_count) {
  if (model.preparation) preparation_.emplace(model.preparation);
}

std::optional<std::span<const double>> ColumnReader::read(std::span<const TensorView> row) {
  if (!preparation_) {
    copy_as_doubles(row[input_], columns_);
    return columns_;
  }
  const Results results = preparation_->run(row);
  if (results.failed_rows > 0) return {};
  copy_as_doubles(results.outputs[0], columns_);
  return columns_;
}

std::vector<double> ColumnReader::read_reference(const RowSchema& schema,
                                                 std::span<const TensorView> rows) {
  std::vector<double> all;
  InputRows picker(schema);
  const int64_t count = rows.empty() ? 0 : picker.count(rows);
  for (int64_t row = 0; row < count; ++row) {
    const auto columns = read(picker.pick(rows, row));
    if (!columns) refuse_reference_row(row);
    all.insert(all.end(), columns->begin(), columns->end());
  }
  return all;
}

}  // namespace tael
