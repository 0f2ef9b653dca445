#include "import/onnx/operators.h"
#include "ops/dequantize.h"

namespace tael::onnx {
namespace {

// A scale or a zero point, in a shape that broadcasts against x.
Operand spread_over(const Layer& layer, Operand parameter) {
  const Operand x = layer.input(0);
  if (product(parameter.dims()) == 1) return reshape(parameter, {});
  const int axis = normalize_axis(layer.integer("axis", 1), x.rank());
  const int64_t block = layer.integer("block_size", 0);
  if (block > 0) {
    expect_rank(parameter, x.rank(), "a blocked scale");
    const Operand blocks = map(layer.builder().range(0, x.dim(axis)),
                               [&](Expr at) { return at / static_cast<double>(block); });
    return gather(parameter, blocks, axis);
  }
  expect_rank(parameter, 1, "a scale for each position of an axis");
  Dims dims(x.rank() - axis, 1);
  dims[0] = parameter.dim(0);
  return reshape(parameter, dims);
}

Operands with_scale_and_zero(const Layer& layer, Operand x) {
  const std::optional<Operand> zero = layer.optional_input(2);
  return {
      x, zero ? spread_over(layer, cast(*zero, DType::F32)) : layer.builder().scalar(0, DType::F32),
      spread_over(layer, cast(layer.input(1), DType::F32))};
}

Operand quantize_linear(const Layer& layer) {
  const std::optional<Operand> zero = layer.optional_input(2);
  const int64_t stated = layer.integer("output_dtype", 0);
  const DType dtype = zero ? zero->dtype() : stated != 0 ? to_dtype(stated) : DType::U8;
  check_model(is_integer(dtype), "{} cannot hold quantised values", dtype_name(dtype));
  refuse_if(layer.integer("precision", 0) > 1, "a division in other than float32");
  return map(with_scale_and_zero(layer, cast(layer.input(0), DType::F32)),
             [&](std::span<const Expr> v) {
               return cast(Expr::apply(ScalarOp::Round, v[0] / v[2]) + v[1], dtype);
             });
}

Operand dequantize_linear(const Layer& layer) {
  check_model(is_integer(layer.input(0).dtype()), "{} does not hold quantised values",
              layer.input(0).describe());
  const Operand result = map(with_scale_and_zero(layer, layer.input(0)),
                             [](std::span<const Expr> v) { return dequantize(v); });
  const int64_t stated = layer.integer("output_dtype", 0);
  return stated == 0 ? result : widen(cast(result, to_dtype(stated)));
}

}  // namespace

std::span<const Operator> quantization_operators() {
  static const Operator kOperators[] = {
      {"DequantizeLinear", dequantize_linear, "axis block_size output_dtype",
       "Integers of 8 bits or more"},
      {"QuantizeLinear", quantize_linear, "axis block_size output_dtype precision saturate",
       "Integers of 8 bits or more"},
  };
  return kOperators;
}

}  // namespace tael::onnx
