#include <limits>

#include "import/onnx/operators.h"
#include "import/onnx/selections.h"

namespace tael::onnx {
namespace {

template <Operand (*combine)(Operand, const Axes&)>
Operand over_axes(const Layer& layer) {
  const Operand x = layer.input(0);
  Axes axes = layer.list("axes", 1).value_or(Axes());
  if (axes.empty() && !layer.flag("noop_with_empty_axes")) axes = axis_range(0, x.rank());
  const Operand result = combine(x, axes);
  return layer.flag("keepdims", true) ? result : squeeze(result, axes);
}

template <Reduction reduction>
Operand plain(Operand x, const Axes& axes) {
  if (x.dtype() != DType::Bool) return reduce(x, reduction, axes);
  return cast(reduce(cast(x, DType::U8), reduction, axes), DType::Bool);
}

Operand sum(Operand x, const Axes& axes) {
  // torch.export counts what a mask selects in this way, and uses the count as an extent.
  if (const auto count = std::ssize(axes) == x.rank() ? selected_count(x) : std::nullopt)
    return reshape(x.builder().extent(*count), Dims(x.rank(), 1));
  return reduce(x, Reduction::Sum, axes);
}

// Over several axes it divides once, since a mean of means would round each of them.
Operand mean(Operand x, const Axes& axes) {
  if (axes.size() <= 1) return reduce(x, Reduction::Mean, axes);
  Dim count = 1;
  for (const int64_t axis : axes) count = count * x.dim(axis);
  return sum(x, axes) / cast(x.builder().extent(count), x.dtype());
}

// A function of floats, on any number.
Operand through_floats(Operand x, ScalarOp op) {
  return map(x, [&](Expr v) {
    return cast(Expr::apply(op, is_float(v.dtype()) ? v : cast(v, DType::F64)), v.dtype());
  });
}

Operand sum_of_squares(Operand x, const Axes& axes) { return sum(x * x, axes); }
Operand l1_norm(Operand x, const Axes& axes) {
  return sum(map(x, [](Expr v) { return abs(v); }), axes);
}
Operand l2_norm(Operand x, const Axes& axes) {
  return through_floats(sum_of_squares(x, axes), ScalarOp::Sqrt);
}
Operand log_sum(Operand x, const Axes& axes) { return through_floats(sum(x, axes), ScalarOp::Log); }

Operand log_sum_exp(Operand x, const Axes& axes) {
  const Operand peak = map(reduce(x, Reduction::Max, axes), [](Expr v) {
    return select(abs(v) < std::numeric_limits<double>::infinity(), v, v.like(0));
  });
  return log_sum(map(x - peak, [](Expr v) { return exp(v); }), axes) + peak;
}

template <Reduction reduction>
Operand position_of(const Layer& layer) {
  const int64_t axis = layer.integer("axis", 0);
  const Operand best = arg_reduce(layer.input(0), reduction, axis, layer.flag("select_last_index"));
  return layer.flag("keepdims", true) ? best : squeeze(best, {axis});
}

template <Reduction reduction>
Operand cumulative(const Layer& layer) {
  Operand x = layer.input(0);
  const Axes axes = layer.integers_at(1);
  check_model(axes.size() == 1, "it needs one axis");
  const int axis = normalize_axis(axes[0], x.rank());
  const Dim length = x.dim(axis);
  const auto in_direction = [&](Operand line) {
    return layer.flag("reverse") ? slice(line, axis, length - 1, length, -1) : line;
  };
  x = in_direction(x);
  if (layer.flag("exclusive")) {
    const Operand neutral = layer.builder().scalar(reduction == Reduction::Sum ? 0 : 1, x.dtype());
    x = slice(pad(x, axis, 1, 0, neutral), axis, 0, length);
  }
  return in_direction(accumulate(x, reduction, axis));
}

template <Operand (*combine)(Operand, const Axes&)>
Operand global_pool(const Layer& layer) {
  return combine(layer.input(0), axis_range(2, layer.input(0).rank()));
}

}  // namespace

std::span<const Operator> reduction_operators() {
  using enum Reduction;
  constexpr std::string_view kAxes = "axes keepdims noop_with_empty_axes";
  static const Operator kOperators[] = {
      {"ArgMax", position_of<Max>, "axis keepdims select_last_index"},
      {"ArgMin", position_of<Min>, "axis keepdims select_last_index"},
      {"CumProd", cumulative<Product>, "exclusive reverse"},
      {"CumSum", cumulative<Sum>, "exclusive reverse"},
      {"GlobalAveragePool", global_pool<mean>},
      {"GlobalMaxPool", global_pool<plain<Max>>},
      {"ReduceL1", over_axes<l1_norm>, kAxes},
      {"ReduceL2", over_axes<l2_norm>, kAxes},
      {"ReduceLogSum", over_axes<log_sum>, kAxes},
      {"ReduceLogSumExp", over_axes<log_sum_exp>, kAxes},
      {"ReduceMax", over_axes<plain<Max>>, kAxes},
      {"ReduceMean", over_axes<mean>, kAxes},
      {"ReduceMin", over_axes<plain<Min>>, kAxes},
      {"ReduceProd", over_axes<plain<Product>>, kAxes},
      {"ReduceSum", over_axes<sum>, kAxes},
      {"ReduceSumSquare", over_axes<sum_of_squares>, kAxes},
  };
  return kOperators;
}

}  // namespace tael::onnx
