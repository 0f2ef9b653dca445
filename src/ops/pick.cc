#include "ops/pick.h"

#include <algorithm>

#include "ops/carry_axis.h"

namespace tael {
namespace {

std::vector<TensorType> infer_pick(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  const TensorType& x = graph.type(node.inputs[0]);
  const TensorType& indices = graph.type(node.inputs[1]);
  if (indices.dtype != DType::I64 || indices.rank() != x.rank())
    fail(ErrorCode::InvalidModel, "{} cannot index {}", graph.describe(indices), graph.describe(x));
  const int picked = checked_axis(node, x.rank());
  for (int axis = 0; axis < x.rank(); ++axis)
    if (axis != picked) unify(graph, x.dims[axis], indices.dims[axis]);
  return {{x.dtype, indices.dims}};
}

void evaluate_pick(const Node& node, const OpCall& call) {
  const int axis = static_cast<int>(node.get<int64_t>("axis"));
  const AxisSplit split = split_at(call.inputs[0].shape, axis);
  const int64_t block = call.inputs[1].shape[axis] * split.inner;
  const auto size = static_cast<int64_t>(element_size(call.inputs[0].dtype));
  const auto* x = static_cast<const std::byte*>(call.inputs[0].data);
  const auto indices = call.inputs[1].values<int64_t>();
  auto* next = static_cast<std::byte*>(call.outputs[0].data);
  for (int64_t at = 0; at < std::ssize(indices); ++at) {
    const int64_t index = indices[at] < 0 ? indices[at] + split.extent : indices[at];
    if (index >= 0 && index < split.extent) {
      const int64_t source = (at / block * split.extent + index) * split.inner + at % split.inner;
      next = std::copy_n(x + source * size, size, next);
    } else {
      call.reject(1, at);
      next = std::fill_n(next, size, std::byte{0});
    }
  }
}

std::optional<int> carry_picked_axis(const Graph& graph, const Node& node, int input, int axis,
                                     int output) {
  return input == 1 ? axis : carry_other_axes(graph, node, input, axis, output);
}

std::string describe_pick_fault(const Graph& graph, const Node& node) {
  const Dim& extent = graph.type(node.inputs[0]).dims[node.get<int64_t>("axis")];
  return fmt::format("an index is out of range for an axis of {}", extent.to_string(graph.symbols));
}

}  // namespace

const OpDef kPick{"Pick", infer_pick, evaluate_pick, carry_picked_axis, describe_pick_fault};

ValueId add_pick(Graph& graph, ValueId x, ValueId indices, int axis) {
  return add_node(graph, {"Pick", {x, indices}, {{"axis", int64_t{axis}}}})[0];
}

}  // namespace tael
