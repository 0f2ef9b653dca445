#include <numbers>

#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

Expr clamp_to_unit(Expr x) { return minimum(maximum(x, x.like(0)), x.like(1)); }

Operand leaky_relu(const Layer& layer) {
  const double alpha = layer.number("alpha", 0.01);
  return map(layer.input(0), [&](Expr x) { return select(x < 0.0, x * alpha, x); });
}

Operand parametric_relu(const Layer& layer) {
  refuse_if(layer.opset() < 7, "the broadcasting of opsets before 7");
  return map(layer.input(0), layer.input(1),
             [](Expr x, Expr slope) { return select(x < 0.0, x * slope, x); });
}

Operand thresholded_relu(const Layer& layer) {
  const double alpha = layer.number("alpha", 1);
  return map(layer.input(0), [&](Expr x) { return select(x > alpha, x, x.like(0)); });
}

Operand elu(const Layer& layer) {
  const double alpha = layer.number("alpha", 1);
  return map(layer.input(0), [&](Expr x) { return select(x < 0.0, expm1(x) * alpha, x); });
}

Operand celu(const Layer& layer) {
  const double alpha = layer.number("alpha", 1);
  return map(layer.input(0), [&](Expr x) { return select(x < 0.0, expm1(x / alpha) * alpha, x); });
}

Operand selu(const Layer& layer) {
  const double alpha = layer.number("alpha", 1.67326319217681884765625);
  const double gamma = layer.number("gamma", 1.05070102214813232421875);
  return map(layer.input(0), [&](Expr x) { return select(x < 0.0, expm1(x) * alpha, x) * gamma; });
}

Operand gelu(const Layer& layer) {
  const std::string approximate = layer.text("approximate", "none");
  refuse_if(approximate != "none" && approximate != "tanh", "this approximation");
  return map(layer.input(0), [&](Expr x) {
    using std::numbers::inv_sqrtpi, std::numbers::sqrt2;
    const Expr gate = approximate == "none"
                          ? erf(x * (sqrt2 / 2))
                          : tanh((x + x * x * x * 0.044715) * (sqrt2 * inv_sqrtpi));
    return x * 0.5 * (gate + 1.0);
  });
}

Operand logistic(const Layer& layer) {
  return link(layer.input(0), map(layer.input(0), [](Expr x) { return sigmoid(x); }));
}

Operand hard_sigmoid(const Layer& layer) {
  const double alpha = layer.number("alpha", 0.2);
  const double beta = layer.number("beta", 0.5);
  return map(layer.input(0), [&](Expr x) { return clamp_to_unit(x * alpha + beta); });
}

Operand swish(const Layer& layer) {
  const double alpha = layer.number("alpha", 1);
  return map(layer.input(0), [&](Expr x) { return x * sigmoid(x * alpha); });
}

Operand shrink(const Layer& layer) {
  const double limit = layer.number("lambd", 0.5);
  const double bias = layer.number("bias", 0);
  return map(layer.input(0), [&](Expr x) {
    return select(x < -limit, x + bias, select(x > limit, x - bias, x.like(0)));
  });
}

Expr hyperbolic_tangent(Expr x) { return tanh(x); }
Expr hard_swish(Expr x) { return x * clamp_to_unit(x * (1.0 / 6) + 0.5); }
Expr softsign(Expr x) { return x / (abs(x) + 1.0); }
Expr mish(Expr x) { return x * tanh(softplus(x)); }

template <Expr (*formula)(Expr)>
Operand plain(const Layer& layer) {
  return map(layer.input(0), formula);
}

// Before opset 13 these operators work on all the axes from "axis" on, as if they were one.
template <Operand (*along)(Operand, int64_t)>
Operand over_lines(const Layer& layer) {
  const Operand x = layer.input(0);
  if (layer.opset() >= 13) return along(x, layer.integer("axis", -1));
  const int first = normalize_axis(layer.integer("axis", std::min(1, x.rank() - 1)), x.rank());
  return reshape(along(flatten_from(x, first), -1), x.dims());
}

Operand linked_softmax(const Layer& layer) {
  return link(layer.input(0), over_lines<softmax>(layer));
}

Operand log_softmax(Operand x, int64_t axis) {
  const Operand shifted = x - reduce(x, Reduction::Max, {axis});
  const Operand sum = reduce(map(shifted, [](Expr v) { return exp(v); }), Reduction::Sum, {axis});
  return shifted - map(sum, [](Expr v) { return log(v); });
}

Operand hardmax(Operand x, int64_t axis) {
  return map(arg_reduce(x, Reduction::Max, axis), positions(x, axis),
             [&](Expr best, Expr position) { return cast(equal(best, position), x.dtype()); });
}

}  // namespace

std::span<const Operator> activation_operators() {
  static const Operator kOperators[] = {
      {"Celu", celu, "alpha"},
      {"Elu", elu, "alpha"},
      {"Gelu", gelu, "approximate"},
      {"HardSigmoid", hard_sigmoid, "alpha beta"},
      {"HardSwish", plain<hard_swish>},
      {"Hardmax", over_lines<hardmax>, "axis"},
      {"LeakyRelu", leaky_relu, "alpha"},
      {"LogSoftmax", over_lines<log_softmax>, "axis"},
      {"Mish", plain<mish>},
      {"PRelu", parametric_relu},
      {"Relu", plain<relu>},
      {"Selu", selu, "alpha gamma"},
      {"Shrink", shrink, "lambd bias"},
      {"Sigmoid", logistic},
      {"Softmax", linked_softmax, "axis"},
      {"Softplus", plain<softplus>},
      {"Softsign", plain<softsign>},
      {"Swish", swish, "alpha"},
      {"Tanh", plain<hyperbolic_tangent>},
      {"ThresholdedRelu", thresholded_relu, "alpha"},
  };
  return kOperators;
}

}  // namespace tael::onnx
