#include "compiler/slice_hoisting.h"

#include <algorithm>

#include "compiler/rewriter.h"
#include "ops/movement.h"

namespace tael {
namespace {

struct Part {
  int axis;
  Dim start;
  Dim count;

  bool operator==(const Part&) const = default;
};

// What all the readers of a value need of it.
struct Demand {
  bool read = false;
  std::optional<Part> window;  // Empty for the whole.

  void add(const std::optional<Part>& wanted) {
    window = !read || window == wanted ? wanted : std::nullopt;
    read = true;
  }
};

std::optional<Part> part_of_slice(const Graph& graph, const Node& node) {
  if (node.op != kSlice.name || node.get<int64_t>("step") != 1) return std::nullopt;
  const auto axis = static_cast<int>(node.get<int64_t>("axis"));
  if (graph.type(node.inputs[0]).dims[axis].mentions(kBatchSymbol)) return std::nullopt;
  return Part{axis, node.get<Dims>("range")[0], node.get<Dims>("range")[1]};
}

// The part of one input that a window of the output is computed from. Empty for the whole.
std::optional<Part> part_of_input(const Graph& graph, const Node& node, int input, Part window) {
  const Dims& dims = graph.type(node.inputs[input]).dims;
  for (int axis = 0; axis < std::ssize(dims); ++axis) {
    if (dims[axis] == 1 || find_op(node.op).carry_axis(graph, node, input, axis, 0) != window.axis)
      continue;
    window.axis = axis;
    return window;
  }
  return std::nullopt;
}

// Operators whose attributes do not depend on their shapes, and that reject no row.
bool can_narrow(const Graph& graph, const Node& node, const Part& window) {
  constexpr std::string_view kOps[] = {"Attention", "LayerNorm", "Linear", "Map", "Softmax"};
  if (std::ranges::count(kOps, node.op) == 0) return false;
  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    if (part_of_input(graph, node, input, window)) return true;
  }
  return false;
}

// By value id: the window to compute in place of the whole.
std::vector<std::optional<Part>> find_windows(const Graph& graph) {
  std::vector<Demand> demands(graph.values.size());
  std::vector<std::optional<Part>> windows(graph.values.size());
  for (const Output& output : graph.outputs) demands[output.value].add(std::nullopt);
  for (auto node = graph.nodes.rbegin(); node != graph.nodes.rend(); ++node) {
    const std::optional<Part>& wanted = demands[node->outputs[0]].window;
    const bool narrowed = wanted && can_narrow(graph, *node, *wanted);
    if (narrowed) windows[node->outputs[0]] = wanted;
    for (int input = 0; input < std::ssize(node->inputs); ++input) {
      demands[node->inputs[input]].add(narrowed ? part_of_input(graph, *node, input, *wanted)
                                                : part_of_slice(graph, *node));
    }
  }
  return windows;
}

}  // namespace

void hoist_slices(Graph& graph) {
  const std::vector<std::optional<Part>> windows = find_windows(graph);
  std::vector<std::optional<ValueId>> narrowed(graph.values.size());
  const auto narrowed_of = [&](ValueId id) {
    return id < std::ssize(narrowed) ? narrowed[id] : std::nullopt;
  };

  Rewriter::apply(graph, [&](Rewriter& rewriter, const Node& node) -> std::optional<ValueId> {
    if (node.op == kSlice.name) return narrowed_of(node.inputs[0]);
    const std::optional<Part>& window = windows[node.outputs[0]];
    if (!window) return std::nullopt;
    std::vector<ValueId> inputs = node.inputs;
    for (int index = 0; index < std::ssize(inputs); ++index) {
      const auto part = part_of_input(graph, node, index, *window);
      if (!part) continue;
      const auto ready = narrowed_of(inputs[index]);
      inputs[index] =
          ready ? *ready : add_slice(graph, inputs[index], part->axis, part->start, part->count);
    }
    narrowed[node.outputs[0]] = rewriter.repeat(node, inputs);
    return std::nullopt;
  });
}

}  // namespace tael
