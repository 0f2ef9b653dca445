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

template <class T, T (*combine)(T, T)>
void accumulate_lines(const AxisSplit& split, const OpCall& call, T start) {
  const T* x = call.inputs[0].values<T>().data();
  T* y = call.outputs[0].values<T>().data();
  const int64_t block = split.extent * split.inner;
  for (int64_t outer = 0; outer < split.outer && block > 0; ++outer, x += block, y += block) {
    if (split.inner == 1) {  // The total stays in a register.
      T total = start;
      for (int64_t at = 0; at < block; ++at) y[at] = total = combine(total, x[at]);
      continue;
    }
    for (int64_t at = 0; at < split.inner; ++at) y[at] = combine(start, x[at]);
    for (int64_t at = split.inner; at < block; ++at) y[at] = combine(y[at - split.inner], x[at]);
  }
}

void evaluate_accumulate(const Node& node, const OpCall& call) {
  const TensorView& x = call.inputs[0];
  const AxisSplit split = split_at(x.shape, static_cast<int>(node.get<int64_t>("axis")));
  visit_number(x.dtype, [&]<class T>(T) {
    if constexpr (!std::is_same_v<T, bool>) {
      if (reduction_of(node) == Reduction::Sum)
        accumulate_lines<T, math::add<T>>(split, call, 0);
      else
        accumulate_lines<T, math::multiply<T>>(split, call, 1);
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
