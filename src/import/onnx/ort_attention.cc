// ONNX Runtime's attention operators, written out as the products and the softmax that the compiler
// recognises.

#include <cmath>
#include <limits>

#include "import/onnx/attention.h"
#include "import/onnx/operators.h"
#include "import/onnx/quantization.h"

namespace tael::onnx {
namespace {

// Whether each key is seen, in a shape that broadcasts against the scores. The mask is the length
// of each row, or has a number for each key, or for each query and key.
Operand seen_keys(Operand mask, Operand scores) {
  if (mask.rank() == 1) {
    refuse_if(mask.dim(0) != scores.dim(0), "a mask of start and end positions");
    return map(positions(scores, -1), unsqueeze(cast(mask, DType::I64), {1, 2, 3}),
               [](Expr key, Expr length) { return key < length; });
  }
  refuse_if(mask.rank() != 2 && mask.rank() != 3, "a mask of four axes");
  return map(unsqueeze(mask, mask.rank() == 2 ? Axes{1, 2} : Axes{1}),
             [](Expr v) { return v > 0.0; });
}

Operand attend(const Layer& layer, const Operands& qkv, std::optional<Operand> mask,
               std::optional<Operand> bias) {
  refuse_if(layer.flag("do_rotary"), "a rotary embedding inside attention");
  Builder& builder = layer.builder();
  const auto by_head = [&](Operand x) {
    return split_heads(layer.with_inputs({{0, x}}), 0, "num_heads");
  };
  const Operand q = by_head(qkv[0]);
  const double stated = layer.number("scale", 0);
  Operand scores = scaled(matmul(q, transpose(by_head(qkv[1]), {0, 1, 3, 2})),
                          stated != 0 ? stated : 1 / std::sqrt(q.dim(3).constant()));
  const auto hide = [&](Operand seen, double value) {
    scores = scores + choose(seen, builder.scalar(0, q.dtype()), builder.scalar(value, q.dtype()));
  };
  if (bias) scores = scores + *bias;
  if (mask) hide(seen_keys(*mask, scores), layer.number("mask_filter_value", -10000));
  if (layer.flag("unidirectional")) {
    hide(map(positions(scores, -1), positions(scores, -2),
             [](Expr key, Expr query) { return key <= query; }),
         -std::numeric_limits<double>::infinity());
  }
  const Operand result = matmul(softmax(scores, -1), by_head(qkv[2]));
  return flatten_from(transpose(result, {0, 2, 1, 3}), 2);
}

void refuse_cache(const Layer& layer, size_t index) {
  refuse_if(layer.optional_input(index).has_value(), "a cache of keys and values");
}

// The widths of the queries, keys and values within one projection of them all.
Dims projected_widths(const Layer& layer, const Dim& total) {
  const Axes stated = layer.integers("qkv_hidden_sizes");
  check_model(stated.empty() || stated.size() == 3, "'qkv_hidden_sizes' must have three values");
  return stated.empty() ? Dims(3, floor_div(total, 3)) : Dims(stated.begin(), stated.end());
}

Operand attend_to_projection(const Layer& layer, Operand projected, size_t mask,
                             std::optional<Operand> bias) {
  return attend(
      layer,
      cut_into(layer.plus_input(projected, 2), -1, projected_widths(layer, projected.dim(-1))),
      layer.optional_input(mask), bias);
}

Operand self_attention(const Layer& layer) {
  refuse_cache(layer, 4);
  return attend_to_projection(layer, matmul(layer.input(0), layer.input(1)), 3,
                              layer.optional_input(5));
}

Operand quantized_attention(const Layer& layer) {
  refuse_cache(layer, 8);
  return attend_to_projection(layer,
                              scaled_product(layer, layer.input(0), grid_at(layer, 3, 6),
                                             layer.input(1), grid_at(layer, 4, 7)),
                              5, std::nullopt);
}

Operand multi_head_attention(const Layer& layer) {
  refuse_cache(layer, 6);
  refuse_if(!layer.optional_input(1) || !layer.optional_input(2), "packing keys with values");
  Operands qkv{layer.input(0), layer.input(1), layer.input(2)};
  if (const std::optional<Operand> bias = layer.optional_input(3)) {
    // Keys and values that are split into heads already have had their biases.
    const Dim width = qkv[0].dim(-1);
    const Operands parts = cut_into(*bias, 0, {width, width, bias->dim(0) - width * 2});
    for (size_t at = 0; at < qkv.size(); ++at)
      if (qkv[at].rank() == 3) qkv[at] = qkv[at] + parts[at];
  }
  return attend(layer, qkv, layer.optional_input(4), layer.optional_input(5));
}

}  // namespace

std::span<const Operator> ort_attention_operators() {
  static const Operator kOperators[] = {
      {"Attention", self_attention,
       "do_rotary mask_filter_value num_heads qkv_hidden_sizes scale unidirectional",
       "In `com.microsoft`: no cache and no rotary embedding"},
      {"MultiHeadAttention", multi_head_attention,
       "mask_filter_value num_heads scale unidirectional",
       "No cache; separate queries, keys and values"},
      {"QAttention", quantized_attention,
       "do_rotary mask_filter_value num_heads scale unidirectional",
       "No cache and no rotary embedding"},
  };
  return kOperators;
}

}  // namespace tael::onnx
