#include "import/onnx/einsum.h"
#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

Operand gemm(const Layer& layer) {
  const auto matrix = [&](size_t index, std::string_view transposed) {
    expect_rank(layer.input(index), 2, "each factor");
    return layer.flag(transposed) ? transpose(layer.input(index), {1, 0}) : layer.input(index);
  };
  const Operand a = matrix(0, "transA");
  const Operand b = matrix(1, "transB");
  const Operand result = scaled(matmul(a, b), layer.number("alpha", 1));
  const double beta = layer.number("beta", 1);
  const std::optional<Operand> bias = layer.optional_input(2);
  return bias && beta != 0 ? result + scaled(*bias, beta) : result;
}

// As numpy.matmul: a vector is a matrix of one row or column, which the result lacks.
Operand matrix_product(const Layer& layer) {
  const Operand a = layer.input(0);
  const Operand b = layer.input(1);
  Axes added;
  if (a.rank() == 1) added.push_back(-2);
  if (b.rank() == 1) added.push_back(-1);
  return squeeze(
      matmul(a.rank() == 1 ? unsqueeze(a, {0}) : a, b.rank() == 1 ? unsqueeze(b, {1}) : b), added);
}

Operand einstein_sum(const Layer& layer) { return einsum(layer.text("equation"), layer.inputs()); }

}  // namespace

std::span<const Operator> product_operators() {
  static const Operator kOperators[] = {
      {"Einsum", einstein_sum, "equation", "Floats"},
      {"Gemm", gemm, "alpha beta transA transB broadcast", "Floats"},
      {"MatMul", matrix_product, "", "Floats"},
  };
  return kOperators;
}

}  // namespace tael::onnx
