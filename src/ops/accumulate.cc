#include "ops/accumulate.h"

#include "ops/carry_axis.h"
#include "ops/scalar_math.h"

namespace tael {
namespace {

std::vector<TensorType> infer_accumulate(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  const TensorType& x = graph.type(node.inputs[0]);
  checked_axis(node, x.rank());
  check_model(reduction_of(node) == Reduction::Sum || reduction_of(node) == Reduction::Product,
              "only sums and products accumulate");
  if (!is_float(x.dtype) && !is_integer(x.dtype))
    fail(ErrorCode::Unsupported, "{} elements do not accumulate", dtype_name(x.dtype));
  return {x};
}

void evaluate_accumulate(const Node& node, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  const AxisSplit split = split_at(x.shape, static_cast<int>(node.get<int64_t>("axis")));
  visit_number(x.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      const T* terms = x.values<T>().data();
      T* totals = call.outputs[0].values<T>().data();
      if (reduction_of(node) == Reduction::Sum)
        accumulate_lines<T, math::add<T>>(split, terms, totals, 0);
      else
        accumulate_lines<T, math::multiply<T>>(split, terms, totals, 1);
    }
  });
}

}  // namespace

const OpDef kAccumulate{"Accumulate", infer_accumulate, evaluate_accumulate, carry_other_axes};

ValueId add_accumulate(Graph& graph, ValueId x, Reduction reduction, int axis) {
  return add_node(graph,
                  {"Accumulate",
                   {x},
                   {{"reduction", static_cast<int64_t>(reduction)}, {"axis", int64_t{axis}}}})[0];
}

}  // namespace tael
