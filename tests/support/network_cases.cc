// Products, and the networks that are made of them.

#include "ops/gather.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

Expr gelu(Expr x) { return x * (erf(x / 1.4142135) + 1) * 0.5; }

ValueId activate(CaseBuilder& c, ValueId x, Expr (*activation)(Expr)) {
  return add_map(c.graph, x, [&](Expr element) { return activation(element); });
}

ValueId plus(CaseBuilder& c, ValueId a, ValueId b) {
  return add_map(c.graph, a, b, [](Expr x, Expr y) { return x + y; });
}

ValueId batch_norm(CaseBuilder& c, ValueId x) {
  const int64_t width = c.graph.type(x).dims.back().constant();
  return add_map(c.graph, {x, c.weights({width}), c.weights({width})},
                 [](std::span<const Expr> v) { return v[0] * v[1] + v[2]; });
}

ValueId layer_norm(CaseBuilder& c, ValueId x) {
  const int64_t width = c.graph.type(x).dims.back().constant();
  return add_layer_norm(c.graph, x, c.weights({width}), c.weights({width}), 1e-5);
}

void tower(CaseBuilder& c, const std::vector<int64_t>& widths) {
  ValueId x = c.hostile_input(DType::F32, {widths[0]});
  for (size_t layer = 1; layer + 1 < widths.size(); ++layer)
    x = activate(c, batch_norm(c, c.dense(x, widths[layer])), relu);
  c.output(activate(c, c.dense(x, widths.back()), sigmoid));
}

// A layer norm shows up any stray contraction, which a plain tower can hide.
void normed_tower(CaseBuilder& c) {
  ValueId x = batch_norm(c, c.input(DType::F32, {23}, 1000));
  x = activate(c, layer_norm(c, c.dense(x, 100)), gelu);
  x = plus(c, x, activate(c, c.dense(x, 100), tanh));
  x = activate(c, c.dense(layer_norm(c, x), 33), softplus);
  const ValueId margin = c.dense(x, 5);
  c.output(add_softmax(c.graph, margin));
  c.output(margin);
}

void deep_and_cross(CaseBuilder& c) {
  const ValueId ids = c.input(DType::I64, {5}, 51);  // A few are out of range.
  const ValueId embedded = add_gather(c.graph, c.weights({50, 8}), ids, 0);
  const ValueId first = add_concat(
      c.graph, {c.input(DType::F32, {31}), add_reshape(c.graph, embedded, {c.batch(), 40})}, 1);
  ValueId crossed = first;
  for (int layer = 0; layer < 2; ++layer) {
    crossed = add_map(c.graph, {first, c.dense(crossed, 71), crossed},
                      [](std::span<const Expr> v) { return v[0] * v[1] + v[2]; });
  }
  const ValueId deep = activate(c, c.dense(first, 48), relu);
  c.output(activate(c, c.dense(add_concat(c.graph, {crossed, deep}, 1), 1), sigmoid));
}

enum class Reads { FirstToken, MaskedSum, EveryToken, PlainSum };

void encoder(CaseBuilder& c, int64_t tokens, int64_t heads, int64_t head_width, Reads reads,
             bool bias_by_head = false) {
  Graph& graph = c.graph;
  const int64_t width = heads * head_width;
  const Dim length = c.symbol("length", tokens);
  ValueId x = add_gather(graph, c.weights({40, width}),
                         c.input(DType::I32, {length}, reads == Reads::MaskedSum ? 40 : 39), 0);
  x = layer_norm(c, plus(c, x, add_slice(graph, c.weights({160, width}), 0, 0, length)));

  const ValueId visible = c.input(padding_masks(c.random, tokens), {length});
  const ValueId mask = add_map(graph, add_reshape(graph, visible, {c.batch(), 1, 1, length}),
                               [](Expr seen) { return (cast(seen, DType::F32) - 1) * 10000; });
  const auto project = [&](std::vector<int64_t> order) {
    return add_transpose(
        graph, add_reshape(graph, c.dense(x, width), {c.batch(), length, heads, head_width}),
        std::move(order));
  };
  const ValueId queries = project({0, 2, 1, 3});
  const ValueId products = add_matmul(graph, queries, project({0, 2, 3, 1}));
  ValueId scores = plus(c, add_map(graph, products, [](Expr score) { return score * 0.25; }), mask);
  if (bias_by_head) scores = plus(c, scores, c.weights({heads, 1, 1}));
  const ValueId mixed = add_matmul(graph, add_softmax(graph, scores), project({0, 2, 1, 3}));
  const ValueId joined =
      add_reshape(graph, add_transpose(graph, mixed, {0, 2, 1, 3}), {c.batch() * length, width});
  x = layer_norm(
      c, plus(c, x, add_reshape(graph, c.dense(joined, width), {c.batch(), length, width})));
  x = layer_norm(c, plus(c, x, c.dense(activate(c, c.dense(x, 2 * width), gelu), width)));
  if (reads == Reads::MaskedSum) {
    const ValueId factor =
        add_cast(graph, add_reshape(graph, visible, {c.batch(), length, 1}), DType::F32);
    x = add_map(graph, x, factor, [](Expr a, Expr b) { return a * b; });
  }
  if (reads == Reads::EveryToken) c.output(x);
  const bool sums = reads == Reads::MaskedSum || reads == Reads::PlainSum;
  x = sums ? add_reduce(graph, x, Reduction::Sum, 1) : add_slice(graph, x, 1, 0, 1);
  c.output(add_softmax(graph, c.dense(add_reshape(graph, x, {c.batch(), width}), 3)));
}

void computed_products(CaseBuilder& c, DType dtype) {
  const ValueId a = c.input(dtype, {2, 7, 131});
  c.output(add_matmul(c.graph, a, c.input(dtype, {1, 131, 83})));
  c.output(add_matmul(c.graph, c.weights({3, 7}, 1, dtype), a));
  c.output(add_matmul(c.graph, a, c.weights({131, 2}, 1, dtype)));
}

// The CPU has vector forms of these two, which clamp their arguments.
void activations_throughout(CaseBuilder& c) {
  for (const double scale : {1e-20, 1.5, 6.0, 120.0}) {
    const ValueId x = c.hostile_input(DType::F32, {93}, scale);
    c.output(add_map(c.graph, x, [](Expr v) { return sigmoid(v); }));
    c.output(add_map(c.graph, x, [](Expr v) { return erf(v); }));
  }
}

void weighted_sums(CaseBuilder& c) {
  const ValueId x = c.hostile_input(DType::F32, {3, 5, 83});
  const ValueId factors = c.hostile_input(DType::F32, {3, 5, 1});
  const auto times = [](Expr a, Expr b) { return a * b; };
  c.output(add_reduce(c.graph, add_map(c.graph, factors, x, times), Reduction::Sum, 2));
  const ValueId other = c.input(DType::F32, {3, 1, 1});
  c.output(add_reduce(c.graph, add_map(c.graph, x, other, times), Reduction::Sum, 1));
}

// The CPU reads a slice where it lies, if each sum's lines are together there.
void weighted_slices(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {17, 20});
  const ValueId factors = c.input(DType::F32, {4, 3, 1});
  const auto sum = [&](ValueId slice, int64_t width) {
    const ValueId lines = add_reshape(c.graph, slice, {CaseBuilder::batch(), 4, 3, width});
    const ValueId product = add_map(c.graph, lines, factors, [](Expr a, Expr b) { return a * b; });
    c.output(add_reduce(c.graph, product, Reduction::Sum, 2));
  };
  sum(add_slice(c.graph, x, 1, 2, 12), 20);
  sum(add_slice(c.graph, x, 1, 16, 12, -1), 20);
  sum(add_slice(c.graph, x, 2, 5, 12), 17);
}

// Products that underflow to -0, which padding must not turn into +0.
void signed_zeros(CaseBuilder& c) {
  c.output(add_matmul(c.graph, c.input(DType::F32, {67}, 1e-30), c.weights({67, 19}, 1e-30)));
}

}  // namespace

void add_network_cases(std::vector<GraphCase>& cases) {
  cases.push_back({"credit_tower", [](CaseBuilder& c) { tower(c, {128, 256, 128, 64, 1}); }});
  cases.push_back({"odd_tower", [](CaseBuilder& c) { tower(c, {23, 97, 45, 17, 3}); }});
  cases.push_back({"thin_tower", [](CaseBuilder& c) { tower(c, {1, 2, 1, 1}); }});
  cases.push_back({"wide_tower", [](CaseBuilder& c) { tower(c, {1100, 150, 2}); }});
  cases.push_back({"other_run_length", [](CaseBuilder& c) {
                     c.graph.run_length = 48;
                     tower(c, {300, 80, 1});
                   }});
  cases.push_back({"normed_tower", normed_tower});
  cases.push_back({"deep_and_cross", deep_and_cross});
  cases.push_back(
      {"short_encoder", [](CaseBuilder& c) { encoder(c, 9, 3, 10, Reads::FirstToken); }});
  cases.push_back(
      {"biased_encoder", [](CaseBuilder& c) { encoder(c, 9, 2, 8, Reads::FirstToken, true); }});
  cases.push_back(
      {"pooled_encoder", [](CaseBuilder& c) { encoder(c, 11, 2, 8, Reads::MaskedSum); }});
  cases.push_back(
      {"unpackable_encoder", [](CaseBuilder& c) { encoder(c, 5, 1, 70, Reads::PlainSum); }});
  cases.push_back(
      {"long_encoder", [](CaseBuilder& c) { encoder(c, 70, 2, 8, Reads::EveryToken); }});
  cases.push_back(
      {"encoder_of_many_keys", [](CaseBuilder& c) { encoder(c, 150, 1, 24, Reads::MaskedSum); }});
  cases.push_back({"float32_products", [](CaseBuilder& c) { computed_products(c, DType::F32); }});
  cases.push_back({"float64_products", [](CaseBuilder& c) { computed_products(c, DType::F64); }});
  cases.push_back({"activations_throughout", activations_throughout});
  cases.push_back({"weighted_sums", weighted_sums});
  cases.push_back({"weighted_slices", weighted_slices});
  cases.push_back({"signed_zeros", signed_zeros});
}

}  // namespace tael::test
