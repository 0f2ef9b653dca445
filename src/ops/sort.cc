#include "ops/sort.h"

#include <algorithm>
#include <cmath>

#include "ops/carry_axis.h"

namespace tael {
namespace {

bool precedes(double a, double b) {
  if (std::isnan(a) || std::isnan(b)) return !std::isnan(a);
  return a == b ? std::signbit(a) && !std::signbit(b) : a < b;
}

std::vector<TensorType> infer_sort(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const TensorType& x = graph.type(node.inputs[0]);
  if (!is_float(x.dtype) || x.rank() == 0)
    fail(ErrorCode::Unsupported, "Sort does not take {}", graph.describe(x));
  return {x};
}

void evaluate_sort(const Node& /*node*/, const OpCall& call) {
  const TensorView& input = call.inputs[0];
  const size_t width = input.shape[input.shape.rank() - 1];
  visit_float(input.dtype, [&]<class T>(T) {
    const auto y = call.outputs[0].values<T>();
    std::ranges::copy(input.values<T>(), y.begin());
    for (size_t start = 0; start < y.size(); start += width)
      std::ranges::sort(y.subspan(start, width), precedes);
  });
}

}  // namespace

const OpDef kSort{"Sort", infer_sort, evaluate_sort, carry_leading_axes};

ValueId add_sort(Graph& graph, ValueId x) { return add_node(graph, {"Sort", {x}})[0]; }

}  // namespace tael
