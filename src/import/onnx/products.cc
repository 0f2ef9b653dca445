#include <cmath>
#include <limits>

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

// [batch, length, heads * size] as [batch, heads, length, size].
Operand split_heads(const Layer& layer, size_t index, std::string_view attribute) {
  const Operand x = layer.input(index);
  if (x.rank() == 4) return x;
  expect_rank(x, 3, "each of Q, K and V");
  const int64_t heads = layer.integer(attribute);
  check_model(heads > 0, "'{}' must be positive", attribute);
  return transpose(reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)}),
                   {0, 2, 1, 3});
}

// Keys or values, with each head repeated for its group of queries.
Operand share_heads(Operand x, int64_t heads) {
  const int64_t own = x.dim(1).constant();
  if (own == heads) return x;
  check_model(own > 0 && heads % own == 0, "{} query heads cannot share {} heads", heads, own);
  const Operand repeated =
      expand(unsqueeze(x, {2}), {x.dim(0), own, heads / own, x.dim(2), x.dim(3)});
  return reshape(repeated, {x.dim(0), heads, x.dim(2), x.dim(3)});
}

Operand as_additive(Operand mask, DType dtype) {
  if (mask.dtype() != DType::Bool) return cast(mask, dtype);
  return map(mask, [&](Expr seen) {
    const Expr zero = cast(seen, dtype).like(0);
    return select(seen, zero, zero.like(-std::numeric_limits<double>::infinity()));
  });
}

Operand attention(const Layer& layer) {
  refuse_if(layer.optional_input(4) || layer.optional_input(5) || layer.optional_input(6),
            "a cache of keys and values");
  refuse_if(
      layer.integer("left_window_size", -1) != -1 || layer.integer("right_window_size", -1) != -1,
      "a sliding window");
  const Operand q = split_heads(layer, 0, "q_num_heads");
  const int64_t heads = q.dim(1).constant();
  const Operand k = share_heads(split_heads(layer, 1, "kv_num_heads"), heads);
  const Operand v = share_heads(split_heads(layer, 2, "kv_num_heads"), heads);

  const double scale = layer.number("scale", 1 / std::sqrt(q.dim(3).constant()));
  Operand scores = scaled(matmul(q, transpose(k, {0, 1, 3, 2})), scale);
  if (const double cap = layer.number("softcap", 0); cap > 0)
    scores = map(scores, [&](Expr x) { return tanh(x / cap) * cap; });
  if (layer.flag("is_causal")) {
    const Operand earlier = map(positions(scores, -1), positions(scores, -2),
                                [](Expr key, Expr query) { return key <= query; });
    scores = scores + as_additive(earlier, q.dtype());
  }
  const std::optional<Operand> mask = layer.optional_input(3);
  if (mask) scores = scores + as_additive(*mask, q.dtype());

  // A query that may see no key gives zeros.
  Operand weights = softmax(scores, -1);
  if (mask) weights = map(weights, [](Expr x) { return select(is_nan(x), x.like(0), x); });
  const Operand result = matmul(weights, v);
  return layer.input(0).rank() == 4 ? result : flatten_from(transpose(result, {0, 2, 1, 3}), 2);
}

}  // namespace

std::span<const Operator> product_operators() {
  static const Operator kOperators[] = {
      {"Attention", attention,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
       "left_window_size right_window_size",
       "The first output only; no cache and no sliding window"},
      {"Einsum", einstein_sum, "equation", "Floats; no letter twice in one operand"},
      {"Gemm", gemm, "alpha beta transA transB broadcast", "Floats"},
      {"MatMul", matrix_product, "", "Floats"},
  };
  return kOperators;
}

}  // namespace tael::onnx
