#include "ops/matmul.h"

#include "ops/carry_axis.h"
#include "ops/convolution.h"
#include "ops/epilogue.h"
#include "ops/scalar_math.h"
#include "ops/strides.h"
#include "ops/sums.h"

namespace tael {
namespace {

Shape leading_axes(const Shape& shape) { return Shape(std::span(shape.begin(), shape.rank() - 2)); }

std::vector<TensorType> infer_matmul(Graph& graph, const Node& node) {
  expect_inputs(node, 2);
  const TensorType& a = graph.type(node.inputs[0]);
  const TensorType& b = graph.type(node.inputs[1]);
  if (!is_float(a.dtype))
    fail(ErrorCode::Unsupported, "matrix products take float32 or float64, not {}",
         dtype_name(a.dtype));
  if (a.dtype != b.dtype || a.rank() < 2 || b.rank() < 2) {
    fail(ErrorCode::InvalidModel, "{} cannot be multiplied by {}", graph.describe(a),
         graph.describe(b));
  }
  unify(graph, a.dims.back(), b.dims[b.rank() - 2]);
  Dims dims =
      broadcast(graph, {a.dims.begin(), a.dims.end() - 2}, {b.dims.begin(), b.dims.end() - 2});
  dims.push_back(a.dims[a.rank() - 2]);
  dims.push_back(b.dims.back());
  return {{a.dtype, dims}};
}

void evaluate_matmul(const Node& /*node*/, const OpCall& call) {
  const TensorView& a = call.inputs[0];
  const TensorView& b = call.inputs[1];
  const MutableTensorView& result = call.outputs[0];
  const Shape stack = leading_axes(result.shape);
  const int rank = static_cast<int>(stack.rank());
  const int64_t m = result.shape[rank];
  const int64_t n = result.shape[rank + 1];
  const int64_t k = a.shape[a.shape.rank() - 1];
  const Shape a_strides = broadcast_strides(leading_axes(a.shape), rank);
  const Shape b_strides = broadcast_strides(leading_axes(b.shape), rank);

  visit_float(a.dtype, [&]<class T>(T) {
    T* next = result.values<T>().data();
    for (int64_t matrix = 0; matrix < stack.elements(); ++matrix) {
      const T* x = a.values<T>().data() + strided_offset(stack, a_strides, matrix) * m * k;
      const T* w = b.values<T>().data() + strided_offset(stack, b_strides, matrix) * k * n;
      for (int64_t row = 0; row < m; ++row) {
        for (int64_t column = 0; column < n; ++column)
          *next++ = dot_in_runs(x + row * k, w + column, n, k, call.run_length);
      }
    }
  });
}

std::optional<int> carry_matmul_axis(const Graph& graph, const Node& node, int input, int axis,
                                     int output) {
  const int summed = graph.type(node.inputs[input]).rank() - 1 - input;
  return axis == summed ? std::nullopt : carry_broadcast_axis(graph, node, input, axis, output);
}

std::vector<TensorType> infer_linear(Graph& graph, const Node& node) {
  check_model(node.inputs.size() >= kLinearFirstExtra, "Linear takes an input, weights and a bias");
  for (size_t input = 0; input < node.inputs.size(); ++input) {
    const DType dtype = graph.type(node.inputs[input]).dtype;
    check_model(dtype == DType::F32 || (input == 1 && is_half(dtype)), "Linear takes float32");
  }
  TensorType result = product_rows(graph, node);
  const Tensor* weights = graph.constant(node.inputs[1]);
  const Tensor* bias = graph.constant(node.inputs[2]);
  check_model(result.rank() >= 1 && weights != nullptr && bias != nullptr &&
                  weights->shape().rank() == 2 && bias->shape() == Shape{weights->shape()[1]},
              "Linear takes constant weights [k, n] and a constant bias [n]");
  unify(graph, result.dims.back(), weights->shape()[0]);
  result.dims.back() = weights->shape()[1];
  check_epilogue(graph, node, result);
  return {result};
}

template <class Half>
void widen_all(const void* halves, std::span<float> values) {
  for (size_t at = 0; at < values.size(); ++at)
    values[at] = math::widen(static_cast<const Half*>(halves)[at]);
}

Tensor to_float32(const TensorView& halves) {
  Tensor result(DType::F32, halves.shape);
  const auto widen =
      halves.dtype == DType::F16 ? widen_all<math::Float16> : widen_all<math::BFloat16>;
  widen(halves.data, result.mutable_values<float>());
  return result;
}

Tensor rounded(const TensorView& x, DType half) {
  Tensor result = Tensor::copy_of(x);
  for (float& value : result.mutable_values<float>()) {
    value = half == DType::F16 ? math::widen(math::narrow_to_float16(value))
                               : math::widen(math::narrow_to_bfloat16(value));
  }
  return result;
}

void evaluate_linear(const Node& node, const OpCall& call) {
  const DType precision = call.inputs[1].dtype;
  const Tensor windows = has_window(node) ? unfolded(node, call) : Tensor();
  const TensorView rows = has_window(node) ? windows.view() : call.inputs[0];
  const Tensor rounded_x = is_half(precision) ? rounded(rows, precision) : Tensor();
  const Tensor wide_weights = is_half(precision) ? to_float32(call.inputs[1]) : Tensor();
  const auto x = (is_half(precision) ? rounded_x.view() : rows).values<float>();
  const auto weights = (is_half(precision) ? wide_weights.view() : call.inputs[1]).values<float>();
  const auto bias = call.inputs[2].values<float>();
  const auto sums = call.outputs[0].values<float>();
  const int64_t k = call.inputs[1].shape[0];
  const int64_t n = call.inputs[1].shape[1];
  for (int64_t at = 0; at < std::ssize(sums); ++at) {
    sums[at] = dot_in_runs(x.data() + at / n * k, weights.data() + at % n, n, k, call.run_length) +
               bias[at % n];
  }
  apply_epilogue(node, call);
}

}  // namespace

const OpDef kMatMul{"MatMul", infer_matmul, evaluate_matmul, carry_matmul_axis};
const OpDef kLinear{"Linear", infer_linear, evaluate_linear, carry_linear_axis};

ValueId add_matmul(Graph& graph, ValueId a, ValueId b) {
  return add_node(graph, {"MatMul", {a, b}})[0];
}

ValueId add_linear(Graph& graph, ValueId x, ValueId weights, ValueId bias) {
  return add_node(graph, {"Linear", {x, weights, bias}})[0];
}

Tensor widened(const Tensor& weights) {
  return is_half(weights.dtype()) ? to_float32(weights.view()) : weights;
}

const Formula* epilogue_of(const Node& linear) {
  return std::get_if<Formula>(linear.find("epilogue"));
}

}  // namespace tael
