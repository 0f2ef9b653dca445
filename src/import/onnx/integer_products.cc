// Products and convolutions of quantised tensors, as ONNX defines them.

#include <algorithm>

#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"
#include "ops/integer_linear.h"

namespace tael::onnx {
namespace {

// F32 holds every whole number up to this one.
constexpr int64_t kMostExactSum = 1 << 24;

// What takes a type's levels to those of int8.
double shift_to_signed(Operand x) {
  check_model(x.dtype() == DType::I8 || x.dtype() == DType::U8,
              "each factor must be of 8 bits, but one is {}", x.describe());
  return x.dtype() == DType::U8 ? -128 : 0;
}

// A constant matrix as int8, with what its products need to know of each column.
struct SignedWeights {
  Tensor values;
  std::vector<float> sums;
  int64_t largest_size = 0;  // The most that the sizes of a column's weights add up to.
};

SignedWeights signed_rows(const Tensor& stored, int64_t first, int64_t count) {
  const int64_t width = stored.shape()[1];
  const int flip = stored.dtype() == DType::U8 ? 0x80 : 0;
  SignedWeights weights{Tensor(DType::I8, {count, width}), std::vector<float>(width)};
  const char* next = stored.buffer().text().data() + first * width;
  int8_t* value = weights.values.mutable_values<int8_t>().data();
  std::vector<int64_t> sizes(width);
  for (int64_t row = 0; row < count; ++row) {
    for (int64_t column = 0; column < width; ++column, ++value) {
      *value = static_cast<int8_t>(*next++ ^ flip);
      weights.sums[column] += *value;
      sizes[column] += std::abs(*value);
    }
  }
  for (const int64_t size : sizes) weights.largest_size = std::max(weights.largest_size, size);
  return weights;
}

// Appends products of `levels` + shift with these rows of the weights, each exact in F32, that add
// up to the whole product. Adds the rows' weights to the sum of each column.
void add_exact_products(Operand levels, double shift, const Tensor& stored, int64_t first,
                        int64_t count, Operands& products, std::vector<float>& sums) {
  const SignedWeights weights = signed_rows(stored, first, count);
  if (128 * weights.largest_size > kMostExactSum || count > kMostIntegerDepth) {
    add_exact_products(levels, shift, stored, first, count / 2, products, sums);
    add_exact_products(levels, shift, stored, first + count / 2, count - count / 2, products, sums);
    return;
  }
  for (size_t column = 0; column < sums.size(); ++column) sums[column] += weights.sums[column];
  const auto filled = [](int64_t size, double value) {
    return Tensor::of({size}, std::vector(size, static_cast<float>(value)));
  };
  const int64_t width = stored.shape()[1];
  const ValueId own = slice(levels, -1, first, count).id();
  products.push_back(
      levels.builder().adopt(add_integer_linear(levels.graph(), own,
                                                {weights.values, filled(width, 0), filled(width, 1),
                                                 filled(count, 1), filled(count, shift), false})));
}

// With every level and zero point as int8, (a - p)(b - q) = ab - p sum(b) - q sum(a - p).
Operand product_with_weights(Operand a, Operand a_zero, Operand b, Operand b_zero) {
  Builder& builder = a.builder();
  const Tensor stored = *b.constant();
  const int64_t depth = stored.shape()[0];
  unify(a.graph(), a.dim(-1), depth);
  const Operand levels = levels_of(a);
  Operands products;
  std::vector<float> sums(stored.shape()[1]);
  add_exact_products(levels, shift_to_signed(a), stored, 0, depth, products, sums);

  const auto as_signed = [](Operand zero, Operand of) {
    return map(zero, [&](Expr level) { return level + shift_to_signed(of); });
  };
  std::vector<std::pair<Operand, Operand>> corrections;
  const auto correct = [&](Operand zero, FunctionRef<Operand()> factor) {
    const auto is_zero = [](float level) { return level == 0; };
    if (!zero.constant() || !std::ranges::all_of(zero.constant()->values<float>(), is_zero))
      corrections.emplace_back(zero, factor());
  };
  correct(as_signed(a_zero, a),
          [&] { return builder.constant(Tensor::of({std::ssize(sums)}, sums)); });
  correct(as_signed(b_zero, b), [&] { return reduce(levels - a_zero, Reduction::Sum, {-1}); });

  const auto total = [&](DType dtype) {
    const auto term = [&](Operand x) {
      return cast(dtype == DType::F32 ? x : reject_nan(x, "a NaN cannot be quantised"), dtype);
    };
    Operand sum = term(products[0]);
    for (const Operand& further : std::span(products).subspan(1)) sum = sum + term(further);
    for (const auto& [zero, factor] : corrections) sum = sum - term(zero) * term(factor);
    return sum;
  };
  return with_levels(total(DType::I32), total(DType::F32));
}

// One of ONNX's operators on two factors less their zero points. Float64 makes the integers exact,
// and is dropped as dead code where the model goes on in floats.
Operand on_centred_levels(const Layer& layer, std::string_view type, Operand a, Operand b) {
  const Operand exact = layer.lower_as(type, {cast(a, DType::F64), cast(b, DType::F64)});
  return with_levels(cast(reject_nan(exact, "a NaN cannot be quantised"), DType::I32),
                     layer.lower_as(type, {a, b}));
}

// A vector of values for the rows of a matrix, as a column.
Operand for_each_row(Operand parameter) {
  return parameter.rank() == 1 ? unsqueeze(parameter, {1}) : parameter;
}

// The same, for the first axis of a convolution's weights.
Operand for_each_filter(Operand parameter, Operand weights) {
  return parameter.rank() == 1 ? unsqueeze(parameter, axis_range(1, weights.rank())) : parameter;
}

Operand matmul_integer(const Layer& layer) {
  return integer_product(layer, layer.input(0), for_each_row(zero_at(layer, 2)), layer.input(1),
                         zero_at(layer, 3));
}

Operand qlinear_matmul(const Layer& layer) {
  const Grid a = grid_at(layer, 1, 2);
  const Grid b = grid_at(layer, 4, 5);
  const Operand sums =
      integer_product(layer, layer.input(0), for_each_row(a.zero), layer.input(3), b.zero);
  return quantized(levels_of(sums) * (for_each_row(a.scale) * b.scale), grid_at(layer, 6, 7),
                   layer.input(7).dtype());
}

Operand conv_integer(const Layer& layer) {
  const Operand weights = layer.input(1);
  return on_centred_levels(layer, "Conv", levels_of(layer.input(0)) - zero_at(layer, 2),
                           levels_of(weights) - for_each_filter(zero_at(layer, 3), weights));
}

// It is written as its Q/DQ form, which the compiler puts on the integer kernels.
Operand qlinear_conv(const Layer& layer) {
  const Grid x = grid_at(layer, 1, 2);
  const Grid w = grid_at(layer, 4, 5);
  const Operand weights = layer.input(3);
  Operands inputs{
      dequantized(layer.input(0), x),
      dequantized(weights, {for_each_filter(w.zero, weights), for_each_filter(w.scale, weights)})};
  if (const std::optional<Operand> bias = layer.optional_input(8))
    inputs.push_back(levels_of(*bias) * (x.scale * w.scale));
  return quantized(layer.lower_as("Conv", inputs), grid_at(layer, 6, 7), layer.input(7).dtype());
}

}  // namespace

Operand integer_product(const Layer& layer, Operand a, Operand a_zero, Operand b, Operand b_zero) {
  if (b.constant() && b.rank() == 2 && product(b.dims()) != 0 && a.rank() > 0)
    return product_with_weights(a, a_zero, b, b_zero);
  return on_centred_levels(layer, "MatMul", levels_of(a) - a_zero, levels_of(b) - b_zero);
}

Operand scaled_product(const Layer& layer, Operand a, const Grid& a_grid, Operand b,
                       const Grid& b_grid) {
  return levels_of(integer_product(layer, a, a_grid.zero, b, b_grid.zero)) *
         (a_grid.scale * b_grid.scale);
}

std::span<const Operator> integer_product_operators() {
  constexpr std::string_view kWindow = "auto_pad dilations group kernel_shape pads strides";
  static const Operator kOperators[] = {
      {"ConvInteger", conv_integer, kWindow, "Computed in floats"},
      {"MatMulInteger", matmul_integer},
      {"QLinearConv", qlinear_conv, kWindow},
      {"QLinearMatMul", qlinear_matmul},
  };
  return kOperators;
}

}  // namespace tael::onnx
