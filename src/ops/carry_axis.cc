#include "ops/carry_axis.h"

namespace tael {

std::optional<int> carry_broadcast_axis(const Graph& graph, const Node& node, int input, int axis,
                                        int /*output*/) {
  return axis + graph.type(node.outputs[0]).rank() - graph.type(node.inputs[input]).rank();
}

std::optional<int> carry_other_axes(const Graph& /*graph*/, const Node& node, int /*input*/,
                                    int axis, int /*output*/) {
  return axis == node.get<int64_t>("axis") ? std::nullopt : std::optional(axis);
}

std::optional<int> carry_leading_axes(const Graph& graph, const Node& node, int input, int axis,
                                      int /*output*/) {
  return input == 0 && axis + 1 < graph.type(node.inputs[0]).rank() ? std::optional(axis)
                                                                    : std::nullopt;
}

}  // namespace tael
