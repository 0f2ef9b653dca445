#include "ops/normalize.h"

#include "ops/carry_axis.h"
#include "ops/sums.h"

namespace tael {
namespace {

const TensorType& lines_of_floats(const Graph& graph, const Node& node) {
  const TensorType& x = graph.type(node.inputs[0]);
  if (!is_float(x.dtype) || x.rank() == 0)
    fail(ErrorCode::Unsupported, "{} does not take {}", node.op, graph.describe(x));
  return x;
}

// Calls rescale(x, y) on each line of the first input and of the output.
template <class Rescale>
void for_each_line(const OpCall& call, Rescale rescale) {
  const TensorView& input = call.inputs[0];
  const size_t width = input.shape[input.shape.rank() - 1];
  visit_float(input.dtype, [&]<class T>(T) {
    const auto x = input.values<T>();
    const auto y = call.outputs[0].values<T>();
    for (size_t start = 0; start < x.size(); start += width)
      rescale(x.subspan(start, width), y.subspan(start, width));
  });
}

std::vector<TensorType> infer_softmax(Graph& graph, const Node& node) {
  expect_inputs(node, 1);
  return {lines_of_floats(graph, node)};
}

void evaluate_softmax(const Node& /*node*/, const OpCall& call) {
  for_each_line(call, []<class T>(std::span<const T> x, std::span<T> y) {
    T largest = x[0];
    for (const T element : x) largest = math::maximum(largest, element);
    for (size_t i = 0; i < x.size(); ++i) y[i] = math::exp(x[i] - largest);
    const T sum = interleaved_sum<T>(x.size(), [&](int64_t i) { return y[i]; });
    for (T& element : y) element /= sum;
  });
}

std::vector<TensorType> infer_layer_norm(Graph& graph, const Node& node) {
  expect_inputs(node, 3);
  node.get<double>("epsilon");
  const TensorType& x = lines_of_floats(graph, node);
  for (const ValueId input : std::span(node.inputs).subspan(1)) {
    const TensorType& part = graph.type(input);
    check_model(part.dtype == x.dtype && part.rank() == 1,
                "a layer norm's scale and shift must be vectors of its input's type");
    unify(graph, part.dims[0], x.dims.back());
  }
  return {x};
}

void evaluate_layer_norm(const Node& node, const OpCall& call) {
  const double epsilon = node.get<double>("epsilon");
  for_each_line(call, [&]<class T>(std::span<const T> x, std::span<T> y) {
    const auto scale = call.inputs[1].values<T>();
    const auto shift = call.inputs[2].values<T>();
    const auto count = static_cast<T>(x.size());
    const T mean = interleaved_sum<T>(x.size(), [&](int64_t i) { return x[i]; }) / count;
    const T variance =
        interleaved_sum<T>(x.size(), [&](int64_t i) { return (x[i] - mean) * (x[i] - mean); }) /
        count;
    const T factor = 1 / math::sqrt(variance + static_cast<T>(epsilon));
    for (size_t i = 0; i < x.size(); ++i) y[i] = (x[i] - mean) * factor * scale[i] + shift[i];
  });
}

}  // namespace

const OpDef kSoftmax{"Softmax", infer_softmax, evaluate_softmax, carry_leading_axes};
const OpDef kLayerNorm{"LayerNorm", infer_layer_norm, evaluate_layer_norm, carry_leading_axes};

ValueId add_softmax(Graph& graph, ValueId x) { return add_node(graph, {"Softmax", {x}})[0]; }

ValueId add_layer_norm(Graph& graph, ValueId x, ValueId scale, ValueId shift, double epsilon) {
  return add_node(graph, {"LayerNorm", {x, scale, shift}, {{"epsilon", epsilon}}})[0];
}

}  // namespace tael
