#include "compiler/score_axes.h"

#include <algorithm>
#include <numeric>

#include "ops/movement.h"

namespace tael {
namespace {

using ScoreAxes = std::vector<ScoreOperand::Axis>;

// For each axis of the operand's value, the axes of the scores that it is made of.
std::optional<std::vector<ScoreAxes>> score_axes_by_dim(const Graph& graph,
                                                        const ScoreOperand& operand) {
  std::vector<ScoreAxes> groups;
  auto next = operand.axes.begin();
  for (const Dim& dim : graph.type(operand.value).dims) {
    ScoreAxes& group = groups.emplace_back();
    for (Dim covered = 1; covered != dim; covered = covered * next++->extent) {
      if (next == operand.axes.end()) return std::nullopt;
      group.push_back(*next);
    }
  }
  return next == operand.axes.end() ? std::optional(groups) : std::nullopt;
}

ScoreOperand operand_of_groups(ValueId value, std::span<const ScoreAxes> groups) {
  ScoreOperand operand{value};
  for (const ScoreAxes& group : groups)
    operand.axes.insert(operand.axes.end(), group.begin(), group.end());
  return operand;
}

std::optional<ScoreOperand> moved_input(const Graph& graph, const ScoreOperand& result,
                                        const Node& node) {
  const ValueId input = node.inputs[0];
  if (node.op == kReshape.name) return ScoreOperand{input, result.axes};
  if (node.op == kExpand.name) return broadcast_input(graph, result, input);
  auto groups = score_axes_by_dim(graph, result);
  if (groups && node.op == kTranspose.name) {
    std::vector<ScoreAxes> before(groups->size());
    for (size_t axis = 0; axis < before.size(); ++axis)
      before[node.get<std::vector<int64_t>>("order")[axis]] = (*groups)[axis];
    return operand_of_groups(input, before);
  }
  if (!groups || node.op != kSlice.name || node.get<int64_t>("step") != 1) return std::nullopt;
  const int64_t axis = node.get<int64_t>("axis");
  ScoreAxes& sliced = (*groups)[axis];
  const Dim& start = node.get<Dims>("range")[0];
  if (sliced.size() != 1 || !start.is_constant()) return std::nullopt;
  sliced[0].extent = graph.type(input).dims[axis];
  sliced[0].start = sliced[0].start + start;
  return operand_of_groups(input, *groups);
}

}  // namespace

std::optional<ScoreOperand> broadcast_input(const Graph& graph, const ScoreOperand& result,
                                            ValueId input) {
  const Dims& dims = graph.type(input).dims;
  if (product(dims) == 1) return ScoreOperand{input};
  if (dims == graph.type(result.value).dims) return ScoreOperand{input, result.axes};
  auto all = score_axes_by_dim(graph, result);
  if (!all) return std::nullopt;
  const std::span groups = std::span(*all).last(dims.size());
  for (size_t axis = 0; axis < dims.size(); ++axis) {
    ScoreAxes& group = groups[axis];
    if (dims[axis] == 1) {
      group.clear();
    } else if (group.size() == 1) {
      // A call makes the two extents equal, though they may be written differently.
      if (group[0].count == group[0].extent) group[0].count = dims[axis];
      group[0].extent = dims[axis];
    } else if (dims[axis] != graph.type(result.value).dims[all->size() - dims.size() + axis]) {
      return std::nullopt;
    }
  }
  return operand_of_groups(input, groups);
}

ScoreOperand behind_moves(Rewriter& rewriter, ScoreOperand operand) {
  while (const auto node = rewriter.producer(operand.value)) {
    auto input =
        node->inputs.empty() ? std::nullopt : moved_input(rewriter.graph(), operand, *node);
    if (!input) break;
    operand = std::move(*input);
  }
  return operand;
}

ValueId add_in_score_order(Rewriter& rewriter, const ScoreOperand& operand) {
  const ScoreAxes& axes = operand.axes;
  Dims extents(axes.size());
  std::ranges::transform(axes, extents.begin(), &ScoreOperand::Axis::extent);
  ValueId value = rewriter.reshape(operand.value, extents);
  Dims dims(4, 1);
  for (int index = 0; index < std::ssize(axes); ++index) {
    const auto& [role, extent, start, count] = axes[index];
    if (count != extent) value = add_slice(rewriter.graph(), value, index, start, count);
    dims[static_cast<int>(role)] = count;
  }
  std::vector<int64_t> order(axes.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](int64_t index) { return axes[index].role; });
  if (!std::ranges::is_sorted(order)) value = add_transpose(rewriter.graph(), value, order);
  return rewriter.reshape(value, dims);
}

}  // namespace tael
