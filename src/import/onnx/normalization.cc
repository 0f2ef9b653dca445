#include "import/onnx/operators.h"
#include "ops/normalize.h"

namespace tael::onnx {
namespace {

constexpr float kDefaultEpsilon = 1e-5F;

// A vector, shaped to broadcast along axis 1 of `x`.
Operand by_channel(Operand vector, Operand x) {
  expect_rank(vector, 1, "each statistic");
  return unsqueeze(vector, axis_range(1, x.rank() - 1));
}

// The one form that the compiler folds into the product before it.
Operand scale_and_shift(Operand x, Operand scale, Operand shift) {
  return map({x, cast(scale, x.dtype()), cast(shift, x.dtype())},
             [](std::span<const Expr> in) { return in[0] * in[1] + in[2]; });
}

Operand batch_norm(const Layer& layer) {
  refuse_if(layer.flag("training_mode"), "training mode (call eval() before exporting)");
  refuse_if(!layer.flag("spatial", true), "spatial=0");
  const Operand x = layer.input(0);
  const auto precise = [&](size_t index) { return cast(layer.input(index), DType::F64); };
  const double epsilon = layer.number("epsilon", kDefaultEpsilon);
  const Operand scale = map(precise(1), precise(4), [&](Expr weight, Expr variance) {
    return weight / sqrt(variance + epsilon);
  });
  const Operand shift = precise(2) - precise(3) * scale;
  return scale_and_shift(x, by_channel(scale, x), by_channel(shift, x));
}

// Over all the axes from `first` on. `scale` and `shift` broadcast to those axes.
Operand normalize(Operand x, int first, Operand scale, Operand shift, double epsilon) {
  const auto line = [&](Operand values) {
    return flatten_from(expand(cast(values, x.dtype()), part(x.dims(), first, x.rank())), 0).id();
  };
  const ValueId scales = line(scale);
  const ValueId shifts = line(shift);
  const ValueId lines = flatten_from(x, first).id();
  return reshape(x.builder().adopt(add_layer_norm(x.graph(), lines, scales, shifts, epsilon)),
                 x.dims());
}

Operand standardize(Operand x, int first, double epsilon) {
  Builder& builder = x.builder();
  return normalize(x, first, builder.scalar(1, x.dtype()), builder.scalar(0, x.dtype()), epsilon);
}

Operand mean_square(Operand x, const Axes& axes) { return reduce(x * x, Reduction::Mean, axes); }

Operands layer_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  const int first = normalize_axis(layer.integer("axis", -1), x.rank());
  const double epsilon = layer.number("epsilon", kDefaultEpsilon);
  const Operand scale = layer.input(1);
  const Operand shift = layer.optional_input(2).value_or(layer.builder().scalar(0, x.dtype()));
  const bool same_for_all_lines = std::max(scale.rank(), shift.rank()) <= x.rank() - first;
  const Operand result = same_for_all_lines
                             ? normalize(x, first, scale, shift, epsilon)
                             : scale_and_shift(standardize(x, first, epsilon), scale, shift);
  if (!layer.wants_output(1) && !layer.wants_output(2)) return {result};

  const Axes axes = axis_range(first, x.rank());
  const Operand mean = reduce(x, Reduction::Mean, axes);
  const Operand inverse_deviation = map(mean_square(x - mean, axes), [&](Expr variance) {
    return variance.like(1) / sqrt(variance + epsilon);
  });
  return {result, mean, inverse_deviation};
}

Operand rms_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  const Axes axes = axis_range(normalize_axis(layer.integer("axis", -1), x.rank()), x.rank());
  const double epsilon = layer.number("epsilon", kDefaultEpsilon);
  const Operand root = map(mean_square(x, axes), [&](Expr mean) { return sqrt(mean + epsilon); });
  return x / root * cast(layer.input(1), x.dtype());
}

Operand instance_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  return scale_and_shift(standardize(x, 2, layer.number("epsilon", kDefaultEpsilon)),
                         by_channel(layer.input(1), x), by_channel(layer.input(2), x));
}

Operand group_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  const int64_t groups = layer.integer("num_groups");
  check_model(groups > 0, "'num_groups' must be positive");
  const Dim size = floor_div(x.dim(1), groups) * product(part(x.dims(), 2, x.rank()));
  Operand result = standardize(reshape(x, {x.dim(0), groups, size}), 2,
                               layer.number("epsilon", kDefaultEpsilon));
  // Scales belong to groups before opset 21, and to channels from then on.
  if (layer.opset() >= 21) result = reshape(result, x.dims());
  return reshape(scale_and_shift(result, by_channel(layer.input(1), result),
                                 by_channel(layer.input(2), result)),
                 x.dims());
}

Operand lp_norm(const Layer& layer) {
  const int64_t order = layer.integer("p", 2);
  check_model(order == 1 || order == 2, "'p' must be 1 or 2, but is {}", order);
  const Operand x = layer.input(0);
  const Operand sum = reduce(map(x, [&](Expr v) { return order == 1 ? abs(v) : v * v; }),
                             Reduction::Sum, {layer.integer("axis", -1)});
  return map(x, sum, [&](Expr v, Expr total) {
    return select(equal(total, v.like(0)), v.like(0), v / (order == 1 ? total : sqrt(total)));
  });
}

Operand local_response_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  const int64_t size = layer.integer("size");
  check_model(size >= 1 && size <= 1024, "'size' cannot be {}", size);
  const Operand squares =
      pad(x * x, 1, (size - 1) / 2, size / 2, layer.builder().scalar(0, x.dtype()));
  Operand sums = slice(squares, 1, 0, x.dim(1));
  for (int64_t at = 1; at < size; ++at) sums = sums + slice(squares, 1, at, x.dim(1));
  return map(x, sums, [&](Expr value, Expr sum) {
    const Expr base =
        sum * (layer.number("alpha", 1e-4) / static_cast<double>(size)) + layer.number("bias", 1);
    return value / Expr::apply(ScalarOp::Power, base, base.like(layer.number("beta", 0.75)));
  });
}

Operand mean_variance_norm(const Layer& layer) {
  const Operand x = layer.input(0);
  const Axes axes = layer.has("axes") ? layer.integers("axes") : Axes{0, 2, 3};
  const Operand centred = x - reduce(x, Reduction::Mean, axes);
  return map(centred, mean_square(centred, axes),
             [](Expr v, Expr variance) { return v / (sqrt(variance) + 1e-9); });
}

}  // namespace

std::span<const Operator> normalization_operators() {
  static const Operator kOperators[] = {
      {"BatchNormalization", batch_norm, "epsilon momentum spatial training_mode",
       "Not in training mode"},
      {"GroupNormalization", group_norm, "epsilon num_groups stash_type"},
      {"InstanceNormalization", instance_norm, "epsilon"},
      {"LRN", local_response_norm, "alpha beta bias size"},
      {"LayerNormalization", layer_norm, "axis epsilon stash_type"},
      {"LpNormalization", lp_norm, "axis p"},
      {"MeanVarianceNormalization", mean_variance_norm, "axes"},
      {"RMSNormalization", rms_norm, "axis epsilon stash_type"},
      {"SimplifiedLayerNormalization", rms_norm, "axis epsilon stash_type",
       "ONNX Runtime's name for `RMSNormalization`"},
  };
  return kOperators;
}

}  // namespace tael::onnx
