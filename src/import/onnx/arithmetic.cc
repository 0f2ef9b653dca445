#include <limits>
#include <numbers>

#include "import/onnx/constants.h"
#include "import/onnx/norm_patterns.h"
#include "import/onnx/operators.h"
#include "ops/lookup.h"

namespace tael::onnx {
namespace {

template <ScalarOp op>
Operand unary(const Layer& layer) {
  return map(layer.input(0), [](Expr x) { return Expr::apply(op, x); });
}

// From left to right, over any number of inputs.
template <ScalarOp op>
Operand chain(const Layer& layer) {
  const Operands inputs = layer.inputs();
  Operand result = inputs[0];
  for (size_t i = 1; i < inputs.size(); ++i)
    result = map(result, inputs[i], [](Expr a, Expr b) { return Expr::apply(op, a, b); });
  return result;
}

template <ScalarOp op>
Operand binary(const Layer& layer) {
  if (const auto norm = as_layer_norm(op, layer.input(0), layer.input(1))) return *norm;
  return map(layer.input(0), layer.input(1), [](Expr a, Expr b) { return Expr::apply(op, a, b); });
}

template <ScalarOp op>
Operand swapped(const Layer& layer) {
  return map(layer.input(0), layer.input(1), [](Expr a, Expr b) { return Expr::apply(op, b, a); });
}

template <Expr (*formula)(Expr)>
Operand composite(const Layer& layer) {
  return map(layer.input(0), formula);
}

Expr with_sign_of(Expr x, Expr size) { return select(x < 0.0, -size, size); }

Expr reciprocal(Expr x) { return x.like(1) / x; }
Expr sign(Expr x) { return select(x > 0.0, x.like(1), select(x < 0.0, x.like(-1), x)); }
Expr tangent(Expr x) { return Expr::apply(ScalarOp::Sin, x) / Expr::apply(ScalarOp::Cos, x); }
Expr hyperbolic_sine(Expr x) { return (expm1(x) - expm1(-x)) * 0.5; }
Expr hyperbolic_cosine(Expr x) { return (exp(x) + exp(-x)) * 0.5; }
Expr inverse_tanh(Expr x) { return (log1p(x) - log1p(-x)) * 0.5; }
Expr inverse_cosh(Expr x) { return log1p((x - 1.0) + sqrt(x - 1.0) * sqrt(x + 1.0)); }

// No opset has it, but tf2onnx writes it for Keras's GELU.
Expr complement_of_erf(Expr x) { return x.like(1) - erf(x); }

// In terms of 1 / x, so that no square overflows.
Expr inverse_sinh(Expr x) {
  const Expr inverse = reciprocal(abs(x));
  return with_sign_of(x, log1p(abs(x) + abs(x) / (inverse + sqrt(inverse * inverse + 1.0))));
}

// Beyond 1 it takes the complement. Halving the angle then leaves at most tan(pi / 8), where the
// Taylor series gains over two bits with each term.
Expr inverse_tangent(Expr x) {
  const Expr is_steep = abs(x) > 1.0;
  const Expr slope = select(is_steep, reciprocal(x), x);
  const Expr half = slope / (sqrt(slope * slope + 1.0) + 1.0);
  const Expr square = half * half;
  const int terms = x.dtype() == DType::F32 ? 9 : 20;
  Expr series = x.like(2.0 / (2 * terms + 1));
  for (int term = terms - 1; term >= 0; --term)
    series = x.like(2.0 / (2 * term + 1)) - square * series;
  const Expr angle = half * series;
  return select(is_steep, with_sign_of(x, x.like(std::numbers::pi / 2)) - angle, angle);
}

Expr inverse_sine(Expr x) { return inverse_tangent(x / sqrt((x.like(1) - x) * (x + 1.0))); }
Expr inverse_cosine(Expr x) { return inverse_tangent(sqrt((x.like(1) - x) / (x + 1.0))) * 2.0; }

Operand shift_bits(const Layer& layer) {
  const bool left = layer.text("direction") == "LEFT";
  return map(layer.input(0), layer.input(1), [&](Expr x, Expr bits) {
    // Past the type's width the power wraps to 0, and both a product and a quotient are then 0.
    const Expr factor = Expr::apply(ScalarOp::Power, x.like(2), bits);
    if (left) return x * factor;
    // A quotient rounds toward zero, and a shift rounds down, so a negative number is inverted.
    return select(x < 0.0, !((!x) / factor), x / factor);
  });
}

// Formulas take no strings, so each is found among those of the side that is constant.
Operand equal_values(const Layer& layer) {
  Operand x = layer.input(0);
  Operand known = layer.input(1);
  if (x.dtype() != DType::String) return binary<ScalarOp::Equal>(layer);
  if (!known.constant()) std::swap(x, known);
  refuse_if(!known.constant(), "comparing two strings of which neither is a constant");
  const Operand keys = layer.builder().strings(distinct_strings(*known.constant()));
  const auto position = [&](Operand strings) {
    return layer.builder().adopt(add_lookup(layer.graph(), strings.id(), keys.id(), false));
  };
  return map(position(x), position(known), [](Expr a, Expr b) { return equal(a, b); });
}

Operand mean(const Layer& layer) {
  const double count = static_cast<double>(layer.inputs().size());
  return map(chain<ScalarOp::Add>(layer), [&](Expr sum) { return sum / count; });
}

Operand modulo(const Layer& layer) {
  return layer.flag("fmod") ? binary<ScalarOp::TruncMod>(layer) : binary<ScalarOp::FloorMod>(layer);
}

Operand power(const Layer& layer) {
  const Operand base = layer.input(0);
  const Operand exponent = layer.input(1);
  if (exponent.constant() && product(exponent.dims()) == 1 && exponent.rank() <= base.rank()) {
    const double value = layer.number_at(1);
    if (value == 2) return map(base, [](Expr x) { return x * x; });
    if (value == 3) return map(base, [](Expr x) { return x * x * x; });
  }
  return map(base, exponent, [](Expr x, Expr y) {
    const DType working = is_float(x.dtype()) || !is_float(y.dtype()) ? x.dtype() : DType::F64;
    return cast(Expr::apply(ScalarOp::Power, cast(x, working), cast(y, working)), x.dtype());
  });
}

Operand is_infinite(const Layer& layer) {
  const bool positive = layer.flag("detect_positive", true);
  const bool negative = layer.flag("detect_negative", true);
  return map(layer.input(0), [&](Expr x) {
    // NaN equals nothing, so it stands for a side that is not wanted.
    constexpr double kInfinity = std::numeric_limits<double>::infinity();
    constexpr double kNothing = std::numeric_limits<double>::quiet_NaN();
    return equal(x, x.like(positive ? kInfinity : kNothing)) |
           equal(x, x.like(negative ? -kInfinity : kNothing));
  });
}

Operand where(const Layer& layer) { return choose(layer.input(0), layer.input(1), layer.input(2)); }

Operand clip(const Layer& layer) {
  Operand x = layer.input(0);
  const auto bound = [&](std::string_view attribute, size_t index) -> std::optional<Operand> {
    if (layer.has(attribute)) return layer.builder().scalar(layer.number(attribute), x.dtype());
    return layer.optional_input(index);
  };
  if (const auto low = bound("min", 1))
    x = map(x, *low, [](Expr a, Expr b) { return maximum(a, b); });
  if (const auto high = bound("max", 2))
    x = map(x, *high, [](Expr a, Expr b) { return minimum(a, b); });
  return x;
}

// A cast to a half type rounds as the model asks, and is then computed on in F32 again.
Operand cast_to(const Layer& layer) {
  return widen(cast(layer.input(0), to_dtype(layer.integer("to"))));
}

Operand cast_like(const Layer& layer) { return cast(layer.input(0), layer.input(1).dtype()); }

}  // namespace

std::span<const Operator> arithmetic_operators() {
  using enum ScalarOp;
  static const Operator kOperators[] = {
      {"Abs", unary<Abs>},
      {"Acos", composite<inverse_cosine>},
      {"Acosh", composite<inverse_cosh>},
      {"Add", binary<Add>},
      {"And", binary<And>},
      {"Asin", composite<inverse_sine>},
      {"Asinh", composite<inverse_sinh>},
      {"Atan", composite<inverse_tangent>},
      {"Atanh", composite<inverse_tanh>},
      {"BitShift", shift_bits, "direction"},
      {"BitwiseAnd", binary<And>},
      {"BitwiseNot", unary<Not>},
      {"BitwiseOr", binary<Or>},
      {"BitwiseXor", binary<Xor>},
      {"Cast", cast_to, "to saturate round_mode", "Not to or from strings"},
      {"CastLike", cast_like, "saturate round_mode"},
      {"Ceil", unary<Ceil>},
      {"Clip", clip, "min max"},
      {"Cos", unary<Cos>},
      {"Cosh", composite<hyperbolic_cosine>},
      {"Div", binary<Divide>},
      {"Equal", equal_values, "", "Of two strings, one is a constant"},
      {"Erf", unary<Erf>},
      {"Erfc", composite<complement_of_erf>, "", "As tf2onnx writes it; computed as 1 - erf(x)"},
      {"Exp", unary<Exp>},
      {"Floor", unary<Floor>},
      {"Greater", swapped<Less>},
      {"GreaterOrEqual", swapped<LessEqual>},
      {"IsInf", is_infinite, "detect_positive detect_negative"},
      {"IsNaN", unary<IsNan>},
      {"Less", binary<Less>},
      {"LessOrEqual", binary<LessEqual>},
      {"Log", unary<Log>},
      {"Max", chain<Maximum>},
      {"Mean", mean},
      {"Min", chain<Minimum>},
      {"Mod", modulo, "fmod"},
      {"Mul", binary<Multiply>},
      {"Neg", unary<Negate>},
      {"Not", unary<Not>},
      {"Or", binary<Or>},
      {"Pow", power},
      {"Reciprocal", composite<reciprocal>},
      {"Round", unary<Round>},
      {"Sign", composite<sign>},
      {"Sin", unary<Sin>},
      {"Sinh", composite<hyperbolic_sine>},
      {"Sqrt", unary<Sqrt>},
      {"Sub", binary<Subtract>},
      {"Sum", chain<Add>},
      {"Tan", composite<tangent>},
      {"Where", where},
      {"Xor", binary<Xor>},
  };
  return kOperators;
}

}  // namespace tael::onnx
