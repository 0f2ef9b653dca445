#include "compiler/row_layout.h"

#include <algorithm>

#include "ops/movement.h"

namespace tael {
namespace {

bool mentions_batch(const Dim& dim) { return dim.mentions(kBatchSymbol); }

Dim elements_after(const Dims& dims, int axis) {
  return product(std::span(dims).subspan(axis + 1));
}

// Where a value keeps its rows: along `axis`, whose extent is a multiple of the batch, each row has
// `run` positions together.
struct RowAxis {
  int axis;
  Dim run;
};

// With each row in one piece along the one axis that depends on the batch, if there is just one.
std::optional<RowAxis> batch_axis(const Dims& dims) {
  if (std::ranges::count_if(dims, mentions_batch) != 1) return std::nullopt;
  const auto found = std::ranges::find_if(dims, mentions_batch);
  const auto each_row = found->divided_by(Dim::symbol(kBatchSymbol));
  if (!each_row || mentions_batch(*each_row)) return std::nullopt;
  return RowAxis{static_cast<int>(found - dims.begin()), *each_row};
}

// Empty if rows at this stride do not lie along one axis, as after reshaping [batch, 3] to [3,
// batch].
std::optional<RowAxis> locate_rows(const Dims& dims, const Dim& stride) {
  auto whole = batch_axis(dims);
  if (!whole) return std::nullopt;
  const Dim inner = elements_after(dims, whole->axis);
  if (stride == inner * whole->run) return whole;
  if (stride == inner) return RowAxis{whole->axis, 1};
  const auto run = stride.divided_by(inner);
  if (!run || !whole->run.divided_by(*run)) return std::nullopt;
  return RowAxis{whole->axis, *run};
}

bool computes_with_batch_size(const Node& node) {
  if (node.op == kReshape.name || node.op == kExpand.name) return false;
  return std::ranges::any_of(node.attributes, [](const Attribute& attribute) {
    const auto* dims = std::get_if<Dims>(&attribute.value);
    return dims != nullptr && std::ranges::any_of(*dims, mentions_batch);
  });
}

// Finds the stride of one output of a node. False if the node mixes rows.
bool follow_rows(const Graph& graph, const Node& node, int output, RowLayout& layout) {
  const Dims& dims = graph.type(node.outputs[output]).dims;
  std::optional<Dim>& stride = layout.strides[node.outputs[output]];
  const auto carry_axis = find_op(node.op).carry_axis;

  for (int input = 0; input < std::ssize(node.inputs); ++input) {
    const std::optional<Dim>& from = layout.strides[node.inputs[input]];
    if (!from) continue;
    Dim carried = *from;
    if (node.op != kReshape.name) {
      const RowAxis rows = *locate_rows(graph.type(node.inputs[input]).dims, *from);
      const auto axis =
          carry_axis != nullptr ? carry_axis(graph, node, input, rows.axis, output) : std::nullopt;
      if (!axis) return false;
      carried = elements_after(dims, *axis) * rows.run;
    }
    if (stride && *stride != carried) return false;
    stride = carried;
  }
  if (!stride &&
      std::ranges::any_of(dims, mentions_batch)) {  // Only copies are alike for all rows.
    const auto rows = batch_axis(dims);
    if (!rows || node.op != kExpand.name) return false;
    stride = elements_after(dims, rows->axis) * rows->run;
  }
  return !stride || locate_rows(dims, *stride);
}

bool leads_with_batch(const Dims& dims) {
  return !dims.empty() && dims[0] == Dim::symbol(kBatchSymbol) && batch_axis(dims);
}

// Returns what stands in the way, if anything.
std::string lay_out_rows(const Graph& graph, RowLayout& layout) {
  if (graph.inputs.empty()) return "the model has no inputs";
  for (const Requirement& requirement : graph.requirements) {
    // A condition on the batch alone, such as a fixed size, would not hold for a part of a call.
    const auto each_row = requirement.non_negative.divided_by(Dim::symbol(kBatchSymbol));
    if (mentions_batch(each_row.value_or(requirement.non_negative)))
      return "the model takes only certain numbers of rows";
  }
  layout.strides.resize(graph.values.size());
  for (const Input& input : graph.inputs) {
    const Dims& dims = graph.type(input.value).dims;
    if (!leads_with_batch(dims))
      return fmt::format("the first axis of the input '{}' is not the batch", input.name);
    layout.strides[input.value] = elements_after(dims, 0);
  }
  for (const Node& node : graph.nodes) {
    const auto named = [&] {
      return node.name.empty() ? node.op : fmt::format("{} '{}'", node.op, node.name);
    };
    if (computes_with_batch_size(node)) return named() + " computes with the number of rows";
    for (int output = 0; output < std::ssize(node.outputs); ++output) {
      if (!follow_rows(graph, node, output, layout)) return named() + " may mix rows";
    }
  }
  for (const Output& output : graph.outputs) {
    if (!leads_with_batch(graph.type(output.value).dims))
      return fmt::format("the first axis of the output '{}' is not the batch", output.name);
  }
  return {};
}

}  // namespace

std::optional<RowLayout> find_row_layout(const Graph& graph) {
  RowLayout layout;
  return lay_out_rows(graph, layout).empty() ? std::optional(std::move(layout)) : std::nullopt;
}

std::string why_rows_are_not_alone(const Graph& graph) {
  RowLayout layout;
  return lay_out_rows(graph, layout);
}

}  // namespace tael
