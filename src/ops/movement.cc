#include "ops/movement.h"

#include <algorithm>

#include "ops/carry_axis.h"
#include "ops/strides.h"

namespace tael {
namespace {

const std::byte* bytes_of(const TensorView& view) {
  return static_cast<const std::byte*>(view.data);
}

const TensorType& only_input(const Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  return graph.type(node.inputs[0]);
}

Shape dense_strides(const Shape& shape) {
  return broadcast_strides(shape, static_cast<int>(shape.rank()));
}

std::vector<TensorType> infer_reshape(Graph& graph, const Node& node) {
  const TensorType& x = only_input(graph, node);
  const TensorType result{x.dtype, node.get<Dims>("dims")};
  const Dim difference = product(x.dims) - product(result.dims);
  if (difference != 0) {
    const std::string message =
        fmt::format("{} cannot be reshaped to {}", graph.describe(x), graph.describe(result));
    graph.require(difference, message);
    graph.require(0 - difference, message);
  }
  return {result};
}

void evaluate_reshape(const Node& /*node*/, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  std::copy_n(bytes_of(x), byte_size(x.dtype, x.shape),
              static_cast<std::byte*>(call.outputs[0].data));
}

std::vector<TensorType> infer_transpose(Graph& graph, const Node& node) {
  const TensorType& x = only_input(graph, node);
  const auto& order = node.get<std::vector<int64_t>>("order");
  check_model(std::ssize(order) == x.rank(), "a transpose orders {} axes, but its input has {}",
              order.size(), x.rank());
  TensorType result{x.dtype, {}};
  for (const int64_t axis : order) {
    check_model(axis >= 0 && axis < x.rank() && std::ranges::count(order, axis) == 1,
                "a transpose must name each axis once");
    result.dims.push_back(x.dims[axis]);
  }
  return {result};
}

void evaluate_transpose(const Node& node, const OpCall& call) {
  const Shape dense = dense_strides(call.inputs[0].shape);
  Shape strides;
  for (const int64_t axis : node.get<std::vector<int64_t>>("order")) strides.push_back(dense[axis]);
  copy_strided(call.inputs[0].data, strides, call.outputs[0]);
}

std::optional<int> carry_transposed_axis(const Graph& /*graph*/, const Node& node, int /*input*/,
                                         int axis, int /*output*/) {
  const auto& order = node.get<std::vector<int64_t>>("order");
  return static_cast<int>(std::ranges::find(order, axis) - order.begin());
}

std::vector<TensorType> infer_slice(Graph& graph, const Node& node) {
  TensorType result = only_input(graph, node);
  const int axis = checked_axis(node, result.rank());
  const Dims& range = node.get<Dims>("range");
  const int64_t step = node.get<int64_t>("step");
  check_model(range.size() == 2 && step != 0,
              "a slice needs a start, a count and a step other than 0");

  const Dim& extent = result.dims[axis];
  const Dim& count = range[1];
  if (count != 0) {
    const Dim last = range[0] + (count - 1) * step;
    const std::string message =
        fmt::format("the model takes {} elements from position {} of an axis of {}",
                    count.to_string(graph.symbols), range[0].to_string(graph.symbols),
                    extent.to_string(graph.symbols));
    graph.require(step > 0 ? range[0] : last, message);
    graph.require(extent - 1 - (step > 0 ? last : range[0]), message);
  }
  result.dims[axis] = count;
  return {result};
}

void evaluate_slice(const Node& node, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  if (call.outputs[0].shape.elements() == 0) return;
  const int64_t axis = node.get<int64_t>("axis");
  Shape strides = dense_strides(x.shape);
  const int64_t first = node.get<Dims>("range")[0].evaluate(call.symbols) * strides[axis];
  if (call.outputs[0].shape[axis] > 1) strides[axis] *= node.get<int64_t>("step");
  copy_strided(bytes_of(x) + first * element_size(x.dtype), strides, call.outputs[0]);
}

std::vector<TensorType> infer_expand(Graph& graph, const Node& node) {
  const TensorType& x = only_input(graph, node);
  const Dims& dims = node.get<Dims>("dims");
  check_model(dims.size() >= x.dims.size(), "{} cannot be broadcast to fewer axes",
              graph.describe(x));
  for (size_t axis = 0; axis < x.dims.size(); ++axis) {
    if (x.dims[axis] != 1) unify(graph, x.dims[axis], dims[dims.size() - x.dims.size() + axis]);
  }
  return {{x.dtype, dims}};
}

void evaluate_expand(const Node& /*node*/, const OpCall& call) {
  const MutableTensorView& result = call.outputs[0];
  copy_strided(call.inputs[0].data,
               broadcast_strides(call.inputs[0].shape, static_cast<int>(result.shape.rank())),
               result);
}

std::vector<TensorType> infer_concat(Graph& graph, const Node& node) {
  check_model(!node.inputs.empty(), "a concatenation needs an input");
  TensorType result = graph.type(node.inputs[0]);
  const int joined = checked_axis(node, result.rank());
  for (const ValueId input : std::span(node.inputs).subspan(1)) {
    const TensorType& part = graph.type(input);
    if (part.dtype != result.dtype || part.rank() != result.rank()) {
      fail(ErrorCode::InvalidModel, "{} cannot be joined to {}", graph.describe(part),
           graph.describe(result));
    }
    for (int axis = 0; axis < result.rank(); ++axis) {
      Dim& extent = result.dims[axis];
      extent = axis == joined ? extent + part.dims[axis] : unify(graph, extent, part.dims[axis]);
    }
  }
  return {result};
}

void evaluate_concat(const Node& node, const OpCall& call) {
  const MutableTensorView& result = call.outputs[0];
  const int axis = static_cast<int>(node.get<int64_t>("axis"));
  const AxisSplit split = split_at(result.shape, axis);
  const int64_t step_bytes = split.inner * element_size(result.dtype);
  auto* next = static_cast<std::byte*>(result.data);
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (const TensorView& part : call.inputs) {
      const int64_t bytes = part.shape[axis] * step_bytes;
      next = std::copy_n(bytes_of(part) + outer * bytes, bytes, next);
    }
  }
}

}  // namespace

const OpDef kReshape{"Reshape", infer_reshape, evaluate_reshape};
const OpDef kTranspose{"Transpose", infer_transpose, evaluate_transpose, carry_transposed_axis};
const OpDef kSlice{"Slice", infer_slice, evaluate_slice, carry_other_axes};
const OpDef kExpand{"Expand", infer_expand, evaluate_expand, carry_broadcast_axis};
const OpDef kConcat{"Concat", infer_concat, evaluate_concat, carry_other_axes};

ValueId add_reshape(Graph& graph, ValueId x, Dims dims) {
  return add_node(graph, {"Reshape", {x}, {{"dims", std::move(dims)}}})[0];
}

ValueId add_transpose(Graph& graph, ValueId x, std::vector<int64_t> order) {
  return add_node(graph, {"Transpose", {x}, {{"order", std::move(order)}}})[0];
}

ValueId add_slice(Graph& graph, ValueId x, int axis, const Dim& start, const Dim& count,
                  int64_t step) {
  return add_node(
      graph,
      {"Slice", {x}, {{"axis", int64_t{axis}}, {"range", Dims{start, count}}, {"step", step}}})[0];
}

ValueId add_expand(Graph& graph, ValueId x, Dims dims) {
  return add_node(graph, {"Expand", {x}, {{"dims", std::move(dims)}}})[0];
}

ValueId add_concat(Graph& graph, std::vector<ValueId> parts, int axis) {
  return add_node(graph, {"Concat", std::move(parts), {{"axis", int64_t{axis}}}})[0];
}

std::optional<StridedView> strided_view(const Graph& graph, const Node& node) {
  if (node.op != kTranspose.name && node.op != kSlice.name && node.op != kExpand.name)
    return std::nullopt;
  const Dims& dims = graph.type(node.inputs[0]).dims;
  if (node.op == kExpand.name)
    return StridedView{0, broadcast_strides(dims, graph.type(node.outputs[0]).rank())};

  const Dims dense = dense_strides(dims);
  StridedView view{0, dense};
  if (node.op == kTranspose.name) {
    std::ranges::transform(node.get<std::vector<int64_t>>("order"), view.strides.begin(),
                           [&](int64_t axis) { return dense[axis]; });
  } else {
    const int64_t axis = node.get<int64_t>("axis");
    const Dims& range = node.get<Dims>("range");
    view.offset = range[0] * dense[axis];
    if (range[1] != 1) view.strides[axis] = dense[axis] * node.get<int64_t>("step");
  }
  return view;
}

}  // namespace tael
