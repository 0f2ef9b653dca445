// The half of ScalarGraph that writes nodes.

#include <algorithm>
#include <set>

#include "import/ensemble/scoring_graph.h"
#include "import/pmml/scalar_graph.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::pmml {
namespace {

template <class T>
ValueId add_row(Graph& graph, const std::vector<T>& values) {
  return graph.add_constant(Tensor::of({std::ssize(values)}, values));
}

ValueId take_columns(Graph& graph, ValueId matrix, const std::vector<int64_t>& columns) {
  const auto is_gap = [](int64_t a, int64_t b) { return b != a + 1; };
  if (std::ranges::adjacent_find(columns, is_gap) != columns.end())
    return add_gather(graph, matrix, add_row(graph, columns), 1);
  if (graph.type(matrix).dims[1] == std::ssize(columns)) return matrix;
  return add_slice(graph, matrix, 1, columns.front(), std::ssize(columns));
}

}  // namespace

ValueId ScalarGraph::write(const Scalars& scalars) {
  const Columns columns = side_by_side(scalars);
  return take_columns(graph_, columns.matrix, columns.places);
}

// A matrix that has the scalars in some order, and perhaps others, if that saves a copy.
ScalarGraph::Columns ScalarGraph::side_by_side(const Scalars& scalars) {
  place(scalars);
  std::map<ValueId, std::map<int64_t, int64_t>> wanted;  // By matrix and column, the new place.
  Scalars constants;
  std::vector<double> values;
  for (const Scalar x : scalars) {
    if (step(x).kind != Kind::Constant || step(x).matrix >= 0) continue;
    constants.push_back(x);
    values.push_back(step(x).value);
  }
  if (!constants.empty()) {
    const Dims dims{Dim::symbol(kBatchSymbol), std::ssize(values)};
    record(constants, add_expand(graph_, add_row(graph_, values), dims));
  }
  for (const Scalar x : scalars) wanted[step(x).matrix][step(x).column];

  Columns result{wanted.begin()->first};
  if (wanted.size() > 1) {
    std::vector<ValueId> parts;
    int64_t next = 0;
    for (auto& [matrix, places] : wanted) {
      std::vector<int64_t> columns;
      for (auto& [column, place] : places) {
        columns.push_back(column);
        place = next++;
      }
      parts.push_back(take_columns(graph_, matrix, columns));
    }
    result.matrix = add_concat(graph_, parts, 1);
  }
  for (const Scalar x : scalars) {
    const int64_t column = step(x).column;
    result.places.push_back(wanted.size() > 1 ? wanted[step(x).matrix][column] : column);
  }
  return result;
}

void ScalarGraph::record(const Scalars& scalars, ValueId matrix) {
  for (int64_t column = 0; column < std::ssize(scalars); ++column) {
    step(scalars[column]).matrix = matrix;
    step(scalars[column]).column = column;
  }
}

void ScalarGraph::place(const Scalars& scalars) {
  spend(std::ssize(scalars));
  std::map<std::pair<Kind, int32_t>, std::set<Scalar>> groups;
  for (const Scalar x : scalars) {
    const Step& its = step(x);
    if (its.kind == Kind::Constant || its.matrix >= 0) continue;
    const int32_t likeness = its.kind == Kind::Trees  ? blocks_[its.source].leaf_width
                             : its.kind == Kind::Pick ? 0
                                                      : its.source;
    groups[{its.kind, likeness}].insert(x);
  }
  for (const auto& [key, members] : groups) {
    const Scalars group(members.begin(), members.end());
    if (key.first == Kind::Trees) {
      place_trees(group);
    } else if (key.first != Kind::Block) {
      place_elementwise(group);
    } else if (step(group.front()).matrix < 0) {
      const Block& block = blocks_[key.second];
      record(block.results, block.write_block(graph_, block.args.empty() ? -1 : write(block.args)));
    }
  }
}

void ScalarGraph::place_elementwise(Scalars group) {
  Scalars args;
  for (const Scalar x : group) std::ranges::copy(step(x).args, std::back_inserter(args));
  place(args);
  // Some were written on the way, as arguments of others.
  std::erase_if(group, [&](Scalar x) { return step(x).matrix >= 0; });
  if (group.empty()) return;
  // In the order of their first arguments, which then seldom need to be moved.
  std::ranges::stable_sort(group, {}, [&](Scalar x) {
    const Step& first = step(step(x).args.front());
    return std::pair(first.matrix, first.column);
  });
  const Step& first = step(group.front());
  if (first.kind == Kind::Pick) return record(group, write_picks(group));
  std::vector<ValueId> operands;
  for (size_t arg = 0; arg < first.args.size(); ++arg) operands.push_back(operand(group, arg));
  record(group, add_node(graph_, {"Map", operands, {{"formula", formulas_[first.source]}}})[0]);
}

// One argument of each of the group, in the smallest shape that broadcasts to them.
ValueId ScalarGraph::operand(const Scalars& group, size_t arg) {
  Scalars args;
  for (const Scalar x : group) args.push_back(step(x).args[arg]);
  if (std::ranges::count(args, args.front()) == std::ssize(args)) args.resize(1);
  std::vector<double> values;
  for (const Scalar x : args) {
    if (step(x).kind != Kind::Constant) return write(args);
    values.push_back(step(x).value);
  }
  return add_row(graph_, values);
}

// The tables are joined end to end, so that one Gather serves them all.
ValueId ScalarGraph::write_picks(const Scalars& group) {
  std::vector<double> joined;
  std::vector<double> starts;
  for (const Scalar x : group) {
    starts.push_back(static_cast<double>(joined.size()));
    std::ranges::copy(tables_[step(x).source], std::back_inserter(joined));
  }
  const ValueId indexes = operand(group, 0);
  const ValueId places = add_map(graph_, indexes, add_row(graph_, starts), [](Expr i, Expr start) {
    return cast(select(is_nan(i), start, start + i + 1.0), DType::I64);
  });
  return add_gather(graph_, add_row(graph_, joined), places, 0);
}

void ScalarGraph::place_trees(const Scalars& group) {
  std::set<int32_t> sources;
  for (const Scalar x : group) sources.insert(step(x).source);
  const auto features_read = [&] {
    std::erase_if(sources, [&](int32_t i) { return step(blocks_[i].results[0]).matrix >= 0; });
    std::set<Scalar> all;
    for (const int32_t i : sources) all.insert(blocks_[i].args.begin(), blocks_[i].args.end());
    return Scalars(all.begin(), all.end());
  };
  place(features_read());
  const Scalars features = features_read();  // Of the trees that were not written on the way.
  if (sources.empty()) return;

  const Columns columns = side_by_side(features);
  std::map<Scalar, int32_t> places;
  for (size_t i = 0; i < features.size(); ++i)
    places[features[i]] = static_cast<int32_t>(columns.places[i]);
  Forest forest{
      .feature_count = static_cast<int32_t>(graph_.type(columns.matrix).dims[1].constant()),
      .leaf_width = blocks_[*sources.begin()].leaf_width,
      .sum_type = DType::F64};
  Scalars results;
  for (const int32_t i : sources) {
    const int32_t first_output = forest.output_count();
    std::ranges::copy(blocks_[i].results, std::back_inserter(results));
    forest.initial.resize(results.size());
    blocks_[i].write_trees(forest, first_output, places);
  }
  record(results, add_ensemble(graph_, columns.matrix, std::move(forest)));
}

}  // namespace tael::pmml
