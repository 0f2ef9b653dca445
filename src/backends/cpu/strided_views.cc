#include "backends/cpu/strided_views.h"

#include <algorithm>

#include "compiler/memory_plan.h"
#include "compiler/passes.h"
#include "compiler/views.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/pick.h"
#include "ops/strides.h"

namespace tael::cpu {
namespace {

std::string view_attribute(int input) { return fmt::format("view {}", input); }

// A value in terms of a dense one. Each of its axes is a group of none or more strided ones.
struct GroupedView {
  ValueId source;
  Dim offset;
  std::vector<AxisGroup> groups;
};

GroupedView dense_view(const Graph& graph, ValueId value) {
  const Dims& dims = graph.type(value).dims;
  const Dims strides = dense_strides(dims);
  GroupedView view{value, 0, std::vector<AxisGroup>(dims.size())};
  for (size_t i = 0; i < dims.size(); ++i) {
    if (dims[i] != 1) view.groups[i] = {{dims[i], strides[i]}};
  }
  return view;
}

// Broadcasts all but the view's last `kept` axes to those of `dims`.
void broadcast_view(GroupedView& view, const Dims& dims, size_t kept = 0) {
  view.groups.insert(view.groups.begin(), dims.size() - view.groups.size(), AxisGroup());
  for (size_t i = 0; i + kept < dims.size(); ++i) {
    if (view.groups[i].empty() && dims[i] != 1) view.groups[i] = {{dims[i], 0}};
  }
}

AxisGroup all_axes(const GroupedView& view) {
  AxisGroup axes;
  for (const AxisGroup& group : view.groups) axes.insert(axes.end(), group.begin(), group.end());
  return axes;
}

// The node's output, given its input. It never fails on a dense input, but for a Reshape.
std::optional<GroupedView> view_after(const Graph& graph, const Node& node, GroupedView view) {
  const Dims& dims = graph.type(node.outputs[0]).dims;
  if (node.op == kExpand.name) {
    broadcast_view(view, dims);
  } else if (node.op == kTranspose.name) {
    const std::vector<AxisGroup> before = view.groups;
    std::ranges::transform(node.get<std::vector<int64_t>>("order"), view.groups.begin(),
                           [&](int64_t axis) { return before[axis]; });
  } else if (node.op == kSlice.name) {
    AxisGroup& group = view.groups[node.get<int64_t>("axis")];
    if (group.size() > 1) return std::nullopt;
    const Dims& range = node.get<Dims>("range");
    const Dim stride = group.empty() ? Dim(0) : group[0].stride;
    view.offset = view.offset + range[0] * stride;
    group.clear();
    if (range[1] != 1) group = {{range[1], stride * node.get<int64_t>("step")}};
  } else if (auto groups = regrouped(view.groups, dims)) {
    view.groups = std::move(*groups);
  } else {
    return std::nullopt;
  }
  const bool fits =
      view.groups.size() > Shape::kMaxRank || all_axes(view).size() <= Shape::kMaxRank;
  return fits ? std::optional(view) : std::nullopt;
}

// By value id: each value that is not simply another's elements in their order.
std::vector<std::optional<GroupedView>> find_views(const Graph& graph) {
  std::vector<std::optional<GroupedView>> views(graph.values.size());
  for (const Node& node : graph.nodes) {
    const bool reshapes = node.op == kReshape.name;
    if (!reshapes && !strided_view(graph, node)) continue;
    std::optional<GroupedView>& view = views[node.outputs[0]];
    if (views[node.inputs[0]]) view = view_after(graph, node, *views[node.inputs[0]]);
    if (!view && !reshapes) view = view_after(graph, node, dense_view(graph, node.inputs[0]));
  }
  return views;
}

Dims described(const GroupedView& view) {
  Dims numbers{view.offset};
  for (const View::Axis& axis : all_axes(view))
    numbers.insert(numbers.end(), {axis.extent, axis.stride});
  return numbers;
}

struct Reading {
  Node* node;
  int input;
};

// The view as the reader's kernel takes it, or nothing if that cannot, or would be slower for it.
std::optional<Dims> view_for(const Graph& graph, Reading reading, GroupedView view,
                             bool is_shared) {
  const Node& node = *reading.node;
  const TensorType& result = graph.type(node.outputs[0]);
  if (node.op == kMap.name) {
    // Elements that lie apart are gathered once, rather than at each reading.
    const AxisGroup own = all_axes(view);
    const bool is_scattered = !own.empty() && own.back().stride != 0 && own.back().stride != 1;
    if (is_scattered && (is_shared || graph.type(node.inputs[reading.input]).dims != result.dims))
      return std::nullopt;
    broadcast_view(view, result.dims);
  } else if (node.op == kMatMul.name && result.dtype == DType::F32) {
    broadcast_view(view, result.dims, 2);
    for (AxisGroup& group : std::span(view.groups).last(2)) {
      if (group.size() > 1) return std::nullopt;
      if (group.empty()) group = {{1, 1}};
    }
  } else if (node.op != kConcat.name &&
             !((node.op == kGather.name || node.op == kPick.name) && reading.input == 1)) {
    return std::nullopt;
  }
  return all_axes(view).size() <= Shape::kMaxRank ? std::optional(described(view)) : std::nullopt;
}

// False, with nothing changed, unless all the readers can.
bool read_in_place(const Graph& graph, const std::vector<Reading>& readings,
                   const GroupedView& view) {
  std::vector<Dims> views;
  for (const Reading& reading : readings) {
    std::optional<Dims> taken = view_for(graph, reading, view, readings.size() > 1);
    if (!taken) return false;
    views.push_back(std::move(*taken));
  }
  for (size_t i = 0; i < readings.size(); ++i)
    readings[i].node->set(view_attribute(readings[i].input), std::move(views[i]));
  return true;
}

}  // namespace

void give_copies_their_views(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (!strided_view(graph, node)) continue;
    if (const auto view = view_after(graph, node, dense_view(graph, node.inputs[0])))
      node.set(view_attribute(0), described(*view));
  }
}

void read_views_in_place(Graph& graph) {
  const std::vector<std::optional<GroupedView>> views = find_views(graph);
  std::vector<std::vector<Reading>> readings(graph.values.size());
  std::vector<bool> is_output(graph.values.size());
  for (const Output& output : graph.outputs) is_output[output.value] = true;

  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const ValueId value = node->outputs[0];
    if (const std::optional<GroupedView>& view = views[value]) {
      if (readings[value].empty() && !is_output[value]) continue;
      if (!is_output[value] && read_in_place(graph, readings[value], *view)) {
        node->op = kAlias;
        node->inputs = {view->source};
      } else if (node->op != kReshape.name) {
        node->set(view_attribute(0), described(*view));
        node->inputs = {view->source};
      }
    }
    for (int input = 0; input < std::ssize(node->inputs); ++input)
      readings[node->inputs[input]].push_back({&*node, input});
  }
  remove_dead_code(graph);
}

OperandView::OperandView(const Node& node, int input)
    : input_(input), view_(std::get_if<Dims>(node.find(view_attribute(input)))) {}

Strided OperandView::at(const OpCall& call, const Shape& shape) const {
  const TensorView& operand = call.inputs[input_];
  const auto size = static_cast<int64_t>(element_size(operand.dtype));
  const auto* data = static_cast<const std::byte*>(operand.data);
  if (view_ == nullptr)
    return {data, size, shape, broadcast_strides(operand.shape, static_cast<int>(shape.rank()))};
  Strided strided{data + (*view_)[0].evaluate(call.symbols) * size, size};
  for (size_t i = 1; i < view_->size(); i += 2) {
    strided.shape.push_back((*view_)[i].evaluate(call.symbols));
    strided.strides.push_back((*view_)[i + 1].evaluate(call.symbols));
  }
  return strided;
}

}  // namespace tael::cpu
