#include "ops/element_trace.h"

#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/reject.h"
#include "ops/strides.h"

namespace tael {

Shape ElementTrace::shape_of(ValueId value) const {
  return evaluate(graph_.type(value).dims, one_row_);
}

const ElementTrace::Tags& ElementTrace::tags_of(ValueId value) {
  if (!tags_.contains(value)) set_tags(value, leaf_tags(value));
  return tags_[value];
}

const ElementTrace::Tags& ElementTrace::trace(ValueId last) {
  std::vector<bool> needed(graph_.values.size());
  needed[last] = true;
  const auto is_wanted = [&](ValueId value) { return needed[value] && !tags_.contains(value); };
  for (auto node = graph_.nodes.rbegin(); node != graph_.nodes.rend(); ++node) {
    if (std::ranges::none_of(node->outputs, is_wanted)) continue;
    for (const ValueId input : node->inputs) needed[input] = true;
  }

  for (const Node& node : graph_.nodes) {
    if (std::ranges::any_of(node.outputs, is_wanted)) trace_node(node);
  }
  return tags_of(last);
}

bool ElementTrace::only_moves(const Node& node) const {
  return node.op == kReshape.name || node.op == kConcat.name || strided_view(graph_, node) ||
         (node.op == kGather.name && graph_.constant(node.inputs[1]) != nullptr);
}

void ElementTrace::trace_node(const Node& node) {
  const ValueId output = node.outputs[0];
  if (node.op == kMap.name) {
    set_tags(output, mapped_tags(node));
  } else if (node.op == kReshape.name || node.op == kRejectNan.name) {
    set_tags(output, tags_of(node.inputs[0]));
  } else if (only_moves(node)) {
    set_tags(output, moved_tags(node, node.op == kGather.name ? 1 : node.inputs.size()));
  } else {
    for (const ValueId each : node.outputs) set_tags(each, other_tags(node, each));
  }
}

// Runs the operator itself, on tags in place of its first inputs.
ElementTrace::Tags ElementTrace::moved_tags(const Node& node, size_t moved_inputs) {
  std::vector<TensorView> inputs;
  for (const ValueId input : node.inputs) {
    inputs.push_back(inputs.size() < moved_inputs
                         ? TensorView::of(tags_of(input).data(), shape_of(input))
                         : graph_.constant(input)->view());
  }
  const Shape shape = shape_of(node.outputs[0]);
  Tags tags(shape.elements());
  const MutableTensorView output{DType::I64, shape, tags.data()};
  find_op(node.op).evaluate(
      node, {inputs, {&output, 1}, one_row_, graph_.run_length, [](int, int64_t) {}});
  return tags;
}

ElementTrace::Tags ElementTrace::mapped_tags(const Node& node) {
  const Shape shape = shape_of(node.outputs[0]);
  Tags tags(shape.elements());
  Tags arguments(node.inputs.size());
  for (int64_t element = 0; element < std::ssize(tags); ++element) {
    for (size_t i = 0; i < arguments.size(); ++i) {
      const Shape strides = broadcast_strides(shape_of(node.inputs[i]), shape.rank());
      arguments[i] = tags_of(node.inputs[i])[strided_offset(shape, strides, element)];
    }
    tags[element] = map_tag(node.get<Formula>("formula"), arguments);
  }
  return tags;
}

}  // namespace tael
