#include "ops/epilogue.h"

#include "ops/carry_axis.h"
#include "ops/convolution.h"
#include "ops/integer_linear.h"
#include "ops/map.h"
#include "ops/matmul.h"

namespace tael {

bool is_linear(const Node& node) {
  return node.op == kLinear.name || node.op == kIntegerLinear.name;
}

bool takes_epilogue(const Node& node) { return is_linear(node) || node.op == kDepthwise.name; }

TensorType product_rows(const Graph& graph, const Node& linear) {
  return has_window(linear) ? unfolded_type(graph, linear) : graph.type(linear.inputs[0]);
}

int first_extra(const Node& linear) {
  return linear.op == kIntegerLinear.name ? kIntegerLinearFirstExtra : kLinearFirstExtra;
}

void check_epilogue(const Graph& graph, const Node& linear, const TensorType& result) {
  const auto extras = std::span(linear.inputs).subspan(first_extra(linear));
  const TensorType line{DType::F32, {result.dims.back()}};
  for (const ValueId extra : extras) {
    check_model(graph.type(extra) == result || graph.type(extra) == line,
                "an epilogue's input has the wrong type or shape");
  }
  if (const Formula* epilogue = epilogue_of(linear)) {
    validate(*epilogue, std::vector(extras.size() + 1, DType::F32));
    check_model(epilogue->dtype() == DType::F32, "an epilogue must give float32");
  }
}

void apply_epilogue(const Node& linear, const OpCall& call) {
  const Formula* epilogue = epilogue_of(linear);
  if (epilogue == nullptr) return;
  std::vector<TensorView> inputs{call.outputs[0]};
  inputs.insert(inputs.end(), call.inputs.begin() + first_extra(linear), call.inputs.end());
  evaluate_formula(*epilogue, inputs, call.outputs[0]);
}

std::optional<int> carry_linear_axis(const Graph& graph, const Node& linear, int input, int axis,
                                     int output) {
  if (input >= first_extra(linear)) return carry_broadcast_axis(graph, linear, input, axis, output);
  return has_window(linear) ? carry_window_axis(graph, linear, input, axis, output)
                            : carry_leading_axes(graph, linear, input, axis, output);
}

}  // namespace tael
