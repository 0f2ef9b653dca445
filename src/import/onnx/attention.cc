// Attention is written out here as products and a softmax. The compiler finds it again, by the same
// rules as in a model that was exported that way.

#include "import/onnx/attention.h"

#include <cmath>
#include <limits>

#include "import/onnx/operators.h"

namespace tael::onnx {
namespace {

constexpr double kHidden = -std::numeric_limits<double>::infinity();

// [batch, length, heads * size] or [batch, heads, length, size] as [batch, length, heads, size].
Operand heads_by_token(const Layer& layer, size_t index, std::string_view attribute) {
  const Operand x = layer.input(index);
  if (x.rank() == 4) return transpose(x, {0, 2, 1, 3});
  expect_rank(x, 3, "an input with heads");
  const int64_t heads = layer.integer(attribute);
  check_model(heads > 0, "'{}' must be positive", attribute);
  return reshape(x, {x.dim(0), x.dim(1), heads, floor_div(x.dim(2), heads)});
}

// Keys or values, after those of the cache.
Operand after_past(const Layer& layer, size_t index) {
  const Operand own = split_heads(layer, index, "kv_num_heads");
  const std::optional<Operand> past = layer.optional_input(index + 3);
  return past ? concat({*past, own}, 2) : own;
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
    return select(seen, zero, zero.like(kHidden));
  });
}

// The input attn_mask, which hides any keys past its end.
Operand given_mask(Operand mask, Operand scores) {
  mask = as_additive(mask, scores.dtype());
  const Dim missing = scores.dim(-1) - mask.dim(-1);
  if (missing == 0 || !missing.never_negative()) return mask;
  return pad(mask, -1, 0, missing, mask.builder().scalar(kHidden, mask.dtype()));
}

// The last query lines up with the last key that the cache or the row's count of keys gives.
Operand with_band(const Layer& layer, Operand scores, const std::optional<Operand>& key_counts) {
  const int64_t before = layer.integer("left_window_size", -1);
  const int64_t window_after = layer.integer("right_window_size", -1);
  check_model(before >= -1 && window_after >= -1, "a window's size must be -1 or more");
  const int64_t after = layer.flag("is_causal") ? 0 : window_after;
  if (before < 0 && after < 0) return scores;

  Builder& builder = layer.builder();
  const std::optional<Operand> past = layer.optional_input(4);
  const Dim count = scores.dim(2);
  const Dim first = past ? past->dim(2) : key_counts ? 0 - count : Dim(0);
  Operand queries = unsqueeze(builder.range(first, count), {1});
  if (key_counts) queries = queries + *key_counts;
  const Operand seen = map(positions(scores, -1), queries, [&](Expr key, Expr query) {
    const auto is_within = [](Expr distance, int64_t most) {
      return distance <= distance.constant(DType::I64, &most);
    };
    if (before < 0) return is_within(key - query, after);
    return after < 0 ? is_within(query - key, before)
                     : is_within(query - key, before) & is_within(key - query, after);
  });
  return scores + as_additive(seen, scores.dtype());
}

Operands attention(const Layer& layer) {
  check_model(layer.optional_input(4).has_value() == layer.optional_input(5).has_value(),
              "past_key and past_value must be given together");
  std::optional<Operand> key_counts = layer.optional_input(6);
  check_model(!key_counts || !layer.optional_input(4), "nonpad_kv_seqlen cannot go with past_key");
  if (key_counts) {
    expect_rank(*key_counts, 1, "nonpad_kv_seqlen");
    key_counts = unsqueeze(cast(*key_counts, DType::I64), {1, 2, 3});
  }
  const Operand q = split_heads(layer, 0, "q_num_heads");
  const int64_t heads = q.dim(1).constant();
  const Operand k = after_past(layer, 1);
  const Operand v = after_past(layer, 2);

  // By qk_matmul_output_mode: the scaled product, then after the cap, the masks and the softmax.
  Operands stages{scaled(matmul(q, transpose(share_heads(k, heads), {0, 1, 3, 2})),
                         layer.number("scale", 1 / std::sqrt(q.dim(3).constant())))};
  const double cap = layer.number("softcap", 0);
  stages.push_back(cap > 0 ? map(stages[0], [&](Expr x) { return tanh(x / cap) * cap; })
                           : stages[0]);

  Operand scores = with_band(layer, stages[1], key_counts);
  const std::optional<Operand> mask = layer.optional_input(3);
  if (mask) scores = scores + given_mask(*mask, scores);
  if (key_counts) {
    const Operand is_real =
        map(positions(scores, -1), *key_counts, [](Expr key, Expr count) { return key < count; });
    scores = scores + as_additive(is_real, scores.dtype());
  }
  stages.push_back(scores);

  // A query that may see no key gives zeros.
  Operand weights = softmax(scores, -1);
  if (mask || key_counts || layer.integer("left_window_size", -1) >= 0) {
    weights = map(map(weights, [](Expr x) { return is_nan(x); }), weights,
                  [](Expr is_lost, Expr x) { return select(is_lost, x.like(0), x); });
  }
  stages.push_back(weights);

  const int64_t mode = layer.integer("qk_matmul_output_mode", 0);
  check_model(mode >= 0 && mode < std::ssize(stages), "qk_matmul_output_mode cannot be {}", mode);
  Operand result = matmul(weights, share_heads(v, heads));
  if (layer.input(0).rank() == 3) result = flatten_from(transpose(result, {0, 2, 1, 3}), 2);
  return {result, k, v, stages[mode]};
}

// Each pair (a, b) of a head's columns becomes (a cos - b sin, b cos + a sin).
Operand rotary_embedding(const Layer& layer) {
  const Operand x = heads_by_token(layer, 0, "num_heads");
  const int64_t size = x.dim(3).constant();
  const int64_t given = layer.integer("rotary_embedding_dim", 0);
  const int64_t rotated = given == 0 ? size : given;
  check_model(rotated > 0 && rotated <= size && rotated % 2 == 0,
              "{} of a head's {} columns cannot be rotated", rotated, size);
  const int pair_axis = layer.flag("interleaved") ? -1 : -2;
  const auto table = [&](size_t index, double first_sign) {
    Operand half = layer.input(index);
    if (const auto ids = layer.optional_input(3)) half = gather(half, *ids, 0);
    expect_rank(half, 3, "each table, once it is looked up");
    check_model(half.dim(2) == rotated / 2, "each table must have {} columns", rotated / 2);
    half = unsqueeze(half, {pair_axis});
    return unsqueeze(flatten_from(concat({scaled(half, first_sign), half}, pair_axis), 2), {2});
  };

  const Operand own = slice(x, 3, 0, rotated);
  const Dims pairs = pair_axis == -1 ? Dims{rotated / 2, 2} : Dims{2, rotated / 2};
  const Operand partners = flatten_from(
      slice(reshape(own, joined(part(x.dims(), 0, 3), pairs)), pair_axis, 1, 2, -1), 3);
  Operand result = map({own, table(1, 1), partners, table(2, -1)},
                       [](std::span<const Expr> in) { return in[0] * in[1] + in[2] * in[3]; });
  if (rotated < size) result = concat({result, slice(x, 3, rotated, size - rotated)}, 3);
  return layer.input(0).rank() == 4 ? transpose(result, {0, 2, 1, 3}) : flatten_from(result, 2);
}

}  // namespace

Operand split_heads(const Layer& layer, size_t index, std::string_view attribute) {
  return transpose(heads_by_token(layer, index, attribute), {0, 2, 1, 3});
}

std::span<const Operator> attention_operators() {
  static const Operator kOperators[] = {
      {"Attention", attention,
       "is_causal kv_num_heads q_num_heads qk_matmul_output_mode scale softcap softmax_precision "
       "left_window_size right_window_size"},
      {"RotaryEmbedding", rotary_embedding, "interleaved num_heads rotary_embedding_dim"},
  };
  return kOperators;
}

}  // namespace tael::onnx
