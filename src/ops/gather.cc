#include "ops/gather.h"

#include <algorithm>

namespace tael {
namespace {

std::vector<TensorType> infer_gather(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  TensorType result = graph.type(node.inputs[0]);
  const TensorType& indices = graph.type(node.inputs[1]);
  check_model(indices.dtype == DType::I32 || indices.dtype == DType::I64,
              "indices must be int32 or int64, not {}", dtype_name(indices.dtype));
  const auto after = result.dims.erase(result.dims.begin() + checked_axis(node, result.rank()));
  result.dims.insert(after, indices.dims.begin(), indices.dims.end());
  return {result};
}

template <class Index>
void gather(const AxisSplit& split, const OpCall& call) {
  const auto* table = static_cast<const std::byte*>(call.inputs[0].data);
  const auto indices = call.inputs[1].values<Index>();
  const int64_t bytes = split.inner * element_size(call.inputs[0].dtype);
  auto* next = static_cast<std::byte*>(call.outputs[0].data);
  for (int64_t outer = 0; outer < split.outer; ++outer) {
    for (int64_t at = 0; at < std::ssize(indices); ++at) {
      const int64_t index = indices[at] < 0 ? indices[at] + split.extent : indices[at];
      if (index >= 0 && index < split.extent) {
        next = std::copy_n(table + (outer * split.extent + index) * bytes, bytes, next);
      } else {
        call.reject(1, at);
        next = std::fill_n(next, bytes, std::byte{0});
      }
    }
  }
}

void evaluate_gather(const Node& node, const OpCall& call) {
  const AxisSplit split =
      split_at(call.inputs[0].shape, static_cast<int>(node.get<int64_t>("axis")));
  if (call.inputs[1].dtype == DType::I32)
    gather<int32_t>(split, call);
  else
    gather<int64_t>(split, call);
}

std::optional<int> carry_gathered_axis(const Graph& graph, const Node& node, int input, int axis,
                                       int /*output*/) {
  const int gathered = static_cast<int>(node.get<int64_t>("axis"));
  if (input == 1) return gathered + axis;
  if (axis == gathered) return std::nullopt;
  return axis < gathered ? axis : axis + graph.type(node.inputs[1]).rank() - 1;
}

std::string describe_gather_fault(const Graph& graph, const Node& node) {
  const Dim& extent = graph.type(node.inputs[0]).dims[node.get<int64_t>("axis")];
  return fmt::format("an index is out of range for a table of {} entries",
                     extent.to_string(graph.symbols));
}

}  // namespace

const OpDef kGather{"Gather", infer_gather, evaluate_gather, carry_gathered_axis,
                    describe_gather_fault};

ValueId add_gather(Graph& graph, ValueId table, ValueId indices, int axis) {
  return add_node(graph, {"Gather", {table, indices}, {{"axis", int64_t{axis}}}})[0];
}

}  // namespace tael
