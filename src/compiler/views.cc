#include "compiler/views.h"

#include <algorithm>
#include <utility>

#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"

namespace tael {
namespace {

using Axes = std::vector<View::Axis>;

constexpr int kLongestChain = 32;

Axes merged(const std::vector<Axes>& groups) {
  Axes axes;
  for (const Axes& group : groups) {
    for (const View::Axis& axis : group) {
      if (axis.extent == 1) continue;
      if (!axes.empty() && axes.back().stride == axis.extent * axis.stride)
        axes.back() = {axes.back().extent * axis.extent, axis.stride};
      else
        axes.push_back(axis);
    }
  }
  return axes;
}

// The view's axes that make up each of `dims`, split where they have to be.
std::optional<std::vector<Axes>> group_by(Axes axes, const Dims& dims) {
  std::vector<Axes> groups(dims.size());
  for (size_t index = dims.size(); index-- > 0;) {
    for (Dim left = dims[index]; left != 1;) {
      if (axes.empty()) return std::nullopt;
      View::Axis inner = axes.back();
      axes.pop_back();
      if (const auto rest = left.divided_by(inner.extent)) {
        left = *rest;
      } else if (const auto outer = inner.extent.divided_by(left)) {
        axes.push_back({*outer, inner.stride * left});
        inner.extent = std::exchange(left, 1);
      } else {
        return std::nullopt;
      }
      groups[index].insert(groups[index].begin(), inner);
    }
  }
  return axes.empty() ? std::optional(groups) : std::nullopt;
}

std::optional<View> sliced(View view, const Dims& dims, const Node& slice) {
  auto groups = group_by(view.axes, dims);
  if (!groups || (*groups)[slice.get<int64_t>("axis")].size() != 1) return std::nullopt;
  View::Axis& axis = (*groups)[slice.get<int64_t>("axis")][0];
  const Dims& range = slice.get<Dims>("range");
  view.offset = view.offset + range[0] * axis.stride;
  axis = {range[1], axis.stride * slice.get<int64_t>("step")};
  view.axes = merged(*groups);
  return view;
}

bool moves_elements(const Node& node) {
  return node.op == kReshape.name || node.op == kTranspose.name || node.op == kSlice.name;
}

View whole(const Graph& graph, ValueId value) {
  return {value, 0, merged({{{product(graph.type(value).dims), 1}}})};
}

View view_after(Rewriter& rewriter, const Node& node, int steps_left) {
  const Graph& graph = rewriter.graph();
  const auto before = rewriter.producer(node.inputs[0]);
  const View input = before && moves_elements(*before) && steps_left > 0
                         ? view_after(rewriter, *before, steps_left - 1)
                         : whole(graph, node.inputs[0]);
  const Dims& dims = graph.type(node.inputs[0]).dims;
  std::optional<View> view = input;
  if (node.op == kTranspose.name)
    view = transposed(input, dims, node.get<std::vector<int64_t>>("order"));
  if (node.op == kSlice.name) view = sliced(input, dims, node);
  return view ? *view : whole(graph, node.outputs[0]);
}

// The positions in `axes` from the largest stride to the smallest, if together they cover
// `elements` densely.
std::optional<std::vector<int64_t>> dense_order(const Axes& axes, const Dim& elements) {
  std::vector<int64_t> order;
  Dim stride = 1;
  while (order.size() < axes.size()) {
    const auto next = std::ranges::find(axes, stride, &View::Axis::stride);
    if (next == axes.end()) return std::nullopt;
    order.insert(order.begin(), next - axes.begin());
    stride = stride * next->extent;
  }
  return stride == elements && elements != 0 ? std::optional(order) : std::nullopt;
}

}  // namespace

bool View::walks(std::vector<Axis> expected) const { return axes == merged({std::move(expected)}); }

std::optional<std::vector<AxisGroup>> regrouped(const std::vector<AxisGroup>& groups,
                                                const Dims& dims) {
  return group_by(merged(groups), dims);
}

View trace_view(Rewriter& rewriter, ValueId value) {
  const auto node = rewriter.producer(value);
  return node && moves_elements(*node) ? view_after(rewriter, *node, kLongestChain)
                                       : whole(rewriter.graph(), value);
}

std::optional<View> transposed(const View& view, const Dims& dims,
                               const std::vector<int64_t>& order) {
  const auto groups = group_by(view.axes, dims);
  if (!groups) return std::nullopt;
  std::vector<Axes> reordered(order.size());
  std::ranges::transform(order, reordered.begin(), [&](int64_t axis) { return (*groups)[axis]; });
  return View{view.source, view.offset, merged(reordered)};
}

std::optional<ValueId> skip_round_trip(Rewriter& rewriter, const Node& node) {
  if (node.op != kTranspose.name) return std::nullopt;
  const View view = view_after(rewriter, node, kLongestChain);
  const bool in_order = view.offset == 0 && view.axes == whole(rewriter.graph(), view.source).axes;
  return in_order && view.source != node.outputs[0] ? std::optional(view.source) : std::nullopt;
}

std::optional<ValueId> multiply_before_reordering(Rewriter& rewriter, const Node& node) {
  if (node.op != kLinear.name || epilogue_of(node) != nullptr) return std::nullopt;
  Graph& graph = rewriter.graph();
  const View view = trace_view(rewriter, node.inputs[0]);
  const View::Axis columns{graph.type(node.inputs[0]).dims.back(), 1};
  if (view.offset != 0 || view.axes.size() < 3 || view.axes.size() > Shape::kMaxRank ||
      view.axes.back() != columns)
    return std::nullopt;
  const auto order = dense_order(view.axes, product(graph.type(view.source).dims));
  if (!order) return std::nullopt;

  Dims as_stored;
  std::vector<int64_t> back_to_view(order->size());
  for (const int64_t axis : *order) {
    back_to_view[axis] = std::ssize(as_stored);
    as_stored.push_back(view.axes[axis].extent);
  }
  const ValueId result = rewriter.repeat(
      node, {rewriter.reshape(view.source, as_stored), node.inputs[1], node.inputs[2]});
  return add_transpose(graph, result, back_to_view);
}

std::optional<ValueId> map_before_expanding(Rewriter& rewriter, const Node& node) {
  if (node.op != kMap.name) return std::nullopt;
  std::vector<ValueId> inputs = node.inputs;
  for (ValueId& input : inputs) {
    if (const auto expand = rewriter.producer(input, kExpand.name)) input = expand->inputs[0];
  }
  if (inputs == node.inputs) return std::nullopt;
  Graph& graph = rewriter.graph();
  const ValueId result = rewriter.repeat(node, inputs);
  const Dims dims = graph.type(node.outputs[0]).dims;
  return graph.type(result).dims == dims ? result : add_expand(graph, result, dims);
}

std::optional<ValueId> reduce_before_expanding(Rewriter& rewriter, const Node& node) {
  if (node.op != kReduce.name) return std::nullopt;
  Graph& graph = rewriter.graph();
  const auto expand = rewriter.producer(node.inputs[0], kExpand.name);
  if (!expand || graph.constant(expand->inputs[0]) == nullptr) return std::nullopt;
  const Dims whole = graph.type(node.inputs[0]).dims;
  const int64_t axis = node.get<int64_t>("axis");
  Dims needed = graph.type(expand->inputs[0]).dims;
  needed.insert(needed.begin(), whole.size() - needed.size(), 1);
  needed[axis] = whole[axis];
  if (needed == whole) return std::nullopt;
  const ValueId result = rewriter.repeat(node, {add_expand(graph, expand->inputs[0], needed)});
  return add_expand(graph, result, graph.type(node.outputs[0]).dims);
}

}  // namespace tael
