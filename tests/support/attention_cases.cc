// Each feature of the Attention operator, alone and together, on padded and on packed tokens.

#include <limits>

#include "ops/attention.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pick.h"
#include "ops/range.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

constexpr double kLowestFloat = std::numeric_limits<float>::lowest();
constexpr double kMinusInfinity = -std::numeric_limits<double>::infinity();

struct AttentionRecipe {
  std::string name;
  int64_t length = 0;
  AttentionShape shape;
  std::optional<double> masked_bias;
  std::optional<double> outside_bias;
  std::optional<Shape> score_bias;  // Its rows, heads and queries: 1 to share it, else 0.
  bool packed = false;              // Only the tokens that are not masked are read.
  bool last_query = false;
  bool hostile = false;
};

ValueId add_score_bias(CaseBuilder& c, const AttentionRecipe& recipe, const Dim& length) {
  const Shape& shared = *recipe.score_bias;
  const int64_t queries = shared[2] == 1 ? 1 : recipe.length;
  ValueId table = c.weights({1, shared[1] == 1 ? 1 : recipe.shape.heads, queries, recipe.length});
  table = add_slice(c.graph, table, 3, 0, length);
  if (queries > 1) table = add_slice(c.graph, table, 2, 0, length);
  if (shared[0] == 1) return table;
  // Some rows lose a few of their scores to -infinity, and some all of them.
  return add_map(c.graph, table, c.input(DType::F32, {1, 1, 1}, 2),
                 [](Expr x, Expr cut) { return select(x < cut, x.like(kMinusInfinity), x); });
}

void describe_attention(CaseBuilder& c, const AttentionRecipe& recipe) {
  Graph& graph = c.graph;
  AttentionShape shape = recipe.shape;
  shape.key_column = shape.width();
  shape.value_column = shape.key_column + shape.width() / shape.group;
  const Dim length = c.symbol("length", recipe.length);
  const ValueId x =
      recipe.hostile ? c.hostile_input(DType::F32, {length, 1}) : c.input(DType::F32, {length, 3});
  const ValueId tokens = c.dense(x, shape.value_column + shape.width() / shape.group);

  AttentionInputs inputs{tokens, tokens, tokens};
  std::optional<ValueId> visible;
  if (recipe.masked_bias) {
    visible = add_reshape(graph, c.input(padding_masks(c.random, recipe.length), {length}),
                          {c.batch(), length, 1});
    const auto add_bias = [&](double seen, double masked) {
      return add_map(graph, *visible, [&](Expr is_seen) {
        const Expr number = cast(is_seen, DType::F32);
        return select(is_seen, number.like(seen), number.like(masked));
      });
    };
    inputs.bias = add_bias(0.25, *recipe.masked_bias);
    if (recipe.outside_bias)
      inputs.outside_bias = add_bias(*recipe.outside_bias, *recipe.outside_bias - 2);
  }
  if (recipe.score_bias) inputs.score_bias = add_score_bias(c, recipe, length);
  if (recipe.last_query) {
    shape.first_query = length - 1;
    inputs.queries = add_slice(graph, tokens, 1, length - 1, 1);
  }

  ValueId mixed = add_attention(graph, inputs, shape);
  if (recipe.packed) {
    c.output(add_slice(graph, mixed, 1, 0, 1));
    mixed = add_map(graph, *visible, mixed,
                    [](Expr is_seen, Expr y) { return select(is_seen, y, y.like(0)); });
  }
  // A sum over the columns shows every query.
  c.output(add_reduce(graph, mixed, Reduction::Sum, 2));
}

// Each query's bias for each key is one of its own numbers, chosen by their distance. One row in a
// few has a distance of its own that is out of range.
void relative_picks(CaseBuilder& c) {
  const Dim length = c.symbol("length", 6);
  const ValueId by_distance = c.input(DType::F32, {3, length, 9});
  const ValueId positions = add_range(c.graph, 0, length);
  const ValueId distances =
      add_map(c.graph, positions, add_reshape(c.graph, positions, {length, 1}),
              [](Expr key, Expr query) { return key - query; });
  c.output(add_pick(c.graph, by_distance,
                    add_expand(c.graph, distances, {c.batch(), 3, length, length}), 3));
  c.output(add_pick(
      c.graph, by_distance,
      add_expand(c.graph, c.input(DType::I64, {1, 1, 2}, 10), {c.batch(), 3, length, 2}), 3));
}

// Two causal layers as an exporter writes them, with RMS norms, a rotary embedding, one head of
// keys for two of queries, and a gated layer on the flattened tokens.
void decoder(CaseBuilder& c, bool picks_token) {
  Graph& graph = c.graph;
  const Dim length = c.symbol("length", 9);
  const auto plus = [&](ValueId a, ValueId b) {
    return add_map(graph, a, b, [](Expr p, Expr q) { return p + q; });
  };
  const auto times = [&](ValueId a, ValueId b) {
    return add_map(graph, a, b, [](Expr p, Expr q) { return p * q; });
  };
  const auto normed = [&](ValueId x) {
    const ValueId mean = add_reduce(graph, times(x, x), Reduction::Mean, 2);
    return times(x, add_map(graph, mean, [](Expr m) { return m.like(1) / sqrt(m + 1e-6); }));
  };
  const auto heads = [&](ValueId x, int64_t count) {
    return add_transpose(graph,
                         add_reshape(graph, c.dense(x, count * 8), {c.batch(), length, count, 8}),
                         {0, 2, 1, 3});
  };
  const ValueId cosines = add_slice(graph, c.weights({20, 8}, 0.5), 0, 0, length);
  const ValueId sines = add_slice(graph, c.weights({20, 8}, 0.5), 0, 0, length);
  const auto rotated = [&](ValueId x) {
    const ValueId upper = add_map(graph, add_slice(graph, x, 3, 4, 4), [](Expr e) { return -e; });
    return plus(times(x, cosines),
                times(add_concat(graph, {upper, add_slice(graph, x, 3, 0, 4)}, 3), sines));
  };

  ValueId x = c.input(DType::F32, {length, 16});
  const ValueId seen = c.input(padding_masks(c.random, 9), {length});
  const ValueId keys = add_range(graph, 0, length);
  const ValueId mask =
      add_map(graph,
              {add_reshape(graph, seen, {c.batch(), 1, 1, length}), keys,
               add_reshape(graph, keys, {length, 1})},
              [](std::span<const Expr> v) {
                const Expr zero = cast(v[0], DType::F32).like(0);
                return select(v[0] & (v[1] <= v[2]), zero, zero.like(kLowestFloat));
              });
  for (int layer = 0; layer < 2; ++layer) {
    const ValueId y = normed(x);
    const ValueId queries = rotated(heads(y, 2));
    const ValueId scores =
        add_matmul(graph, queries, add_transpose(graph, rotated(heads(y, 1)), {0, 1, 3, 2}));
    const ValueId weights = add_softmax(graph, plus(scores, mask));
    const ValueId mixed =
        add_transpose(graph, add_matmul(graph, weights, heads(y, 1)), {0, 2, 1, 3});
    x = plus(x, c.dense(add_reshape(graph, mixed, {c.batch(), length, 16}), 16));
    const ValueId both = c.dense(
        layer == 0 ? add_reshape(graph, normed(x), {c.batch() * length, 16}) : normed(x), 24);
    const int columns = graph.type(both).rank() - 1;
    const ValueId gated =
        times(add_slice(graph, both, columns, 0, 12), add_slice(graph, both, columns, 12, 12));
    x = plus(x, add_reshape(graph, c.dense(gated, 16), {c.batch(), length, 16}));
  }
  const ValueId logits = c.dense(normed(x), 3);
  if (!picks_token) return c.output(add_slice(graph, logits, 1, length - 1, 1));
  // The last real token, as PyTorch's tracer looks it up among those of all the rows.
  const ValueId last =
      add_arg_reduce(graph, times(add_cast(graph, seen, DType::I64), keys), Reduction::Max, 1);
  const ValueId starts = times(add_range(graph, 0, c.batch()), add_range(graph, length, 1));
  c.output(add_gather(graph, add_reshape(graph, logits, {c.batch() * length, 3}),
                      plus(add_reshape(graph, last, {c.batch()}), starts), 0));
}

}  // namespace

Tensor padding_masks(Random& random, int64_t tokens) {
  Tensor visible(DType::Bool, {CaseBuilder::kRows, tokens});
  for (int64_t row = 1; row < CaseBuilder::kRows; ++row) {
    const int64_t length = random.between(1, tokens);
    for (int64_t at = 0; at < tokens; ++at) {
      visible.mutable_values<bool>()[row * tokens + at] = row % 3 == 0   ? at < length
                                                          : row % 3 == 1 ? tokens - at <= length
                                                                         : random.chance(0.6);
    }
  }
  return visible;
}

void add_attention_cases(std::vector<GraphCase>& cases) {
  using enum Keyless;
  const Band causal{.after = 0};
  const auto heads = [](int64_t count, int64_t width, Band band = {}, Keyless keyless = Zeros,
                        int64_t group = 1) {
    return AttentionShape{.heads = count,
                          .head_width = width,
                          .scale = 0.6,
                          .group = group,
                          .band = band,
                          .keyless = keyless};
  };
  const AttentionRecipe recipes[] = {
      {"small_heads", 13, heads(8, 4)},
      {"grouped", 9, heads(6, 8, {}, Zeros, 3), kMaskedBias},
      {"causal", 70, heads(1, 8, causal)},
      {"causal_hostile", 19, heads(2, 3, causal), {}, {}, {}, false, false, true},
      {"causal_masked", 21, heads(2, 7, causal), kMinusInfinity},
      {"causal_last_query",
       21,
       heads(2, 8, {5, 0}, AllKeys),
       kLowestFloat,
       kLowestFloat,
       {},
       false,
       true},
      {"causal_packed", 37, heads(2, 8, causal, AllKeys, 2), kLowestFloat, kLowestFloat, {}, true},
      {"window", 140, heads(1, 8, {9, 4}, AllKeys), kMaskedBias, kMaskedBias},
      {"window_packed", 75, heads(1, 8, {3, 6}), kMinusInfinity, {}, {}, true},
      {"keyless_mean", 11, heads(2, 8, {}, AllKeys), kLowestFloat, {}, {}, true},
      {"keyless_nan", 5, heads(1, 8, causal, AllKeys), kMinusInfinity},
      {"keyless_without_nan",
       7,
       heads(1, 8, causal, AllKeysWithoutNan),
       kMinusInfinity,
       {},
       {},
       false,
       false,
       true},
      {"relative_bias_packed", 18, heads(3, 8, {}, AllKeys), kMaskedBias, {}, Shape{1, 0, 0}, true},
      {"bias_by_key", 18, heads(3, 5, causal), {}, {}, Shape{1, 0, 1}},
      {"computed_bias", 10, heads(2, 8, {}, AllKeysWithoutNan), {}, {}, Shape{0, 1, 0}},
      {"computed_bias_with_nan", 10, heads(2, 8, {4, 4}), kMaskedBias, {}, Shape{0, 0, 0}},
  };
  cases.push_back({"decoder_of_picked_token", [](CaseBuilder& c) { decoder(c, true); }});
  cases.push_back({"decoder_of_last_token", [](CaseBuilder& c) { decoder(c, false); }});
  cases.push_back({"relative_picks", relative_picks});
  for (const AttentionRecipe& recipe : recipes) {
    cases.push_back(
        {"attention_" + recipe.name, [=](CaseBuilder& c) { describe_attention(c, recipe); }});
  }
}

}  // namespace tael::test
