#include "ops/reject.h"

#include <cmath>

#include "ops/carry_axis.h"

namespace tael {
namespace {

std::string describe_reject(const Graph& /*graph*/, const Node& node) {
  return node.get<std::string>("reason");
}

std::vector<TensorType> infer_reject(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  node.get<std::string>("reason");
  const TensorType& x = graph.type(node.inputs[0]);
  check_model(is_float(x.dtype), "RejectNan takes floats, not {}", graph.describe(x));
  return {x};
}

void evaluate_reject(const Node& /*node*/, const OpCall& call) {
  visit_float(call.inputs[0].dtype, [&]<class T>(T) {
    const auto x = call.inputs[0].values<T>();
    const auto y = call.outputs[0].values<T>();
    for (int64_t i = 0; i < std::ssize(x); ++i) {
      y[i] = std::isnan(x[i]) ? 0 : x[i];
      if (std::isnan(x[i])) call.reject(0, i);
    }
  });
}

}  // namespace

const OpDef kRejectNan{"RejectNan", infer_reject, evaluate_reject, carry_broadcast_axis,
                       describe_reject};

ValueId add_reject_nan(Graph& graph, ValueId x, std::string reason) {
  return add_node(graph, {"RejectNan", {x}, {{"reason", std::move(reason)}}})[0];
}

}  // namespace tael
