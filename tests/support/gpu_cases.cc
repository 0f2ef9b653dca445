// What the GPU's kernels specialise on, and graphs that it shares with the host.

#include "ops/attention.h"
#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/lookup.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/pick.h"
#include "ops/range.h"
#include "ops/recurrent.h"
#include "ops/reduce.h"
#include "ops/sort.h"
#include "support/forest_recipe.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

ValueId dense_relu(CaseBuilder& c, ValueId x, int64_t width) {
  return add_map(c.graph, c.dense(x, width), [](Expr sum) { return relu(sum); });
}

// A symbol besides the batch rules out a single kernel, so each product has one of its own.
void separate_products(CaseBuilder& c, int64_t depth, int64_t width) {
  const ValueId x = c.input(DType::F32, {c.symbol("length", 3), depth});
  const ValueId wide = c.dense(x, width);
  c.output(c.dense(add_concat(c.graph, {x, wide}, 2), 3));
}

void deepest_product(CaseBuilder& c) {
  const ValueId x = add_map(c.graph, c.input(DType::F32, {1}), c.weights({17000}),
                            [](Expr a, Expr b) { return a * b; });
  c.output(c.dense(x, 2));
}

// The blocks of a cluster divide the input, and the lines of one row's first product.
void neighbourhood(CaseBuilder& c) {
  const ValueId near = dense_relu(c, c.input(DType::F32, {10, 70}), 130);
  const ValueId mean = add_reduce(c.graph, near, Reduction::Mean, 1);
  const ValueId picked = add_gather(c.graph, c.weights({9, 1, 130}), c.input(DType::I32, {}, 9), 0);
  c.output(c.dense(dense_relu(c, add_concat(c.graph, {mean, picked}, 2), 200), 2));
}

// An index out of range fails its row even where nothing reads what it picked.
void unread_faults(CaseBuilder& c) {
  const ValueId picked = add_gather(c.graph, c.weights({20, 3}), c.input(DType::I64, {4}, 21), 0);
  c.output(add_slice(c.graph, picked, 1, 1, 1));
}

void indexing(CaseBuilder& c) {
  const Dim length = c.symbol("length", 7);
  const ValueId x = c.hostile_input(DType::F32, {length, 5}, 3);
  c.output(add_pick(c.graph, x, c.input(DType::I64, {2, 5}, 7), 1));
  c.output(add_sort(c.graph, x));
  c.output(add_sort(c.graph, c.hostile_input(DType::F64, {40})));
  c.output(add_map(c.graph, c.input(DType::I64, {length}, 9),
                   add_range(c.graph, length - 2, length, -3),
                   [](Expr a, Expr b) { return a * b; }));

  const auto keys = c.graph.add_constant(Tensor::of<float>({5}, {-2, 0, 1, 3, NAN}));
  c.output(add_lookup(c.graph,
                      add_map(c.graph, x, [](Expr e) { return Expr::apply(ScalarOp::Round, e); }),
                      keys, false));
  const auto numbers = c.graph.add_constant(Tensor::of<int64_t>({6}, {-3, -2, -1, 1, 2, 3}));
  c.output(add_lookup(c.graph, c.input(DType::I64, {}, 3), numbers, true));
}

// Strings are looked up before the network, and its answer picks one after it.
void strings_at_both_ends(CaseBuilder& c) {
  const std::vector<std::string> known{"car", "house", "study"};
  std::vector<std::string> purposes(CaseBuilder::kRows, "unheard of");
  for (std::string& purpose : purposes) {
    if (c.random.chance(0.9)) purpose = known[c.random.between(0, 2)];
  }
  const ValueId names = c.graph.add_constant(Tensor::of_strings({3}, known));
  const ValueId position = add_lookup(
      c.graph, c.input(Tensor::of_strings({CaseBuilder::kRows}, purposes), {}), names, true);
  const ValueId features = add_concat(
      c.graph, {add_gather(c.graph, c.weights({3, 4}), position, 0), c.input(DType::F32, {6})}, 1);
  const ValueId scores = add_softmax(c.graph, c.dense(dense_relu(c, features, 16), 3));
  const ValueId label =
      add_gather(c.graph, names, add_arg_reduce(c.graph, scores, Reduction::Max, 1), 0);
  c.output(scores);
  c.output(label);
  // And a second network reads that string.
  c.output(c.dense(add_cast(c.graph, add_lookup(c.graph, label, names, false), DType::F32), 2));
}

void leaves_into_network(CaseBuilder& c) {
  const auto forest = std::make_shared<Forest>(
      grow_forest({.name = "hybrid", .trees = 12, .most_leaves = 16}, DType::F32, 3));
  const ValueId x = c.input(DType::F32, {forest->feature_count});
  const ValueId embedded =
      add_gather(c.graph, c.weights({64, 8}), add_forest_leaves(c.graph, x, forest), 0);
  const ValueId features = add_concat(
      c.graph, {add_reshape(c.graph, embedded, {c.batch(), 96}), add_forest(c.graph, x, forest)},
      1);
  c.output(c.dense(dense_relu(c, features, 300), 1));
}

// A length keeps the forest out of a single kernel, and gives it several lines for each row.
void forest_on_sequences(CaseBuilder& c) {
  const auto forest = std::make_shared<Forest>(grow_forest({.name = "sequences"}, DType::F32, 4));
  const Dim length = c.symbol("length", 3);
  const ValueId x = c.input(DType::F32, {length, forest->feature_count});
  const ValueId lines = add_reshape(c.graph, x, {c.batch() * length, forest->feature_count});
  c.output(add_reshape(c.graph, add_forest(c.graph, lines, forest), {c.batch(), length}));
}

void recurrence(CaseBuilder& c, Cell cell, int64_t width, bool ragged) {
  const int64_t columns = width * gate_count(cell);
  RecurrentInputs inputs{c.dense(c.input(DType::F32, {c.symbol("steps", 5), 4}), columns),
                         c.weights({width, columns}, 1 / std::sqrt(static_cast<double>(width))),
                         c.input(DType::F32, {width})};
  if (cell == Cell::Lstm) inputs.extra = c.input(DType::F32, {width});
  if (cell == Cell::Gru) inputs.extra = c.weights({width});
  if (ragged) {
    inputs.lengths = add_map(c.graph, c.input(DType::I64, {}, 3),
                             [](Expr length) { return length + 3; });  // 6 is too long.
  }
  for (const ValueId output : add_recurrent(c.graph, inputs, cell, ragged)) c.output(output);
}

// Two projections of each row's lines multiply one another, and the result mixes a third.
void computed_factors(CaseBuilder& c, const Dim& lines, int64_t depth) {
  const ValueId x = c.input(DType::F32, {lines, 6});
  const ValueId pairs =
      add_matmul(c.graph, c.dense(x, depth), add_transpose(c.graph, c.dense(x, depth), {0, 2, 1}));
  c.output(add_map(c.graph, pairs,
                   [=](Expr sum) { return sum / sum.like(static_cast<double>(depth)); }));
  c.output(
      add_matmul(c.graph, add_softmax(c.graph, c.input(DType::F32, {9, lines})), c.dense(x, 19)));
}

// Few long sums along a middle axis, with formulas of them that many elements read. One counts a
// mask of ones.
void standardised_over_time(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {c.symbol("length", 300), 5});
  const ValueId ones = add_expand(c.graph, c.weights({1}), {Dim::symbol(kBatchSymbol), 9, 5});
  const auto ratio = [&](ValueId a, ValueId b) {
    return add_map(c.graph, a, b, [](Expr top, Expr bottom) { return top / (abs(bottom) + 1); });
  };
  const auto sum = [&](ValueId terms) { return add_reduce(c.graph, terms, Reduction::Sum, 1); };
  const ValueId mean = ratio(sum(x), sum(ones));
  const ValueId spread = ratio(sum(ratio(x, mean)), mean);
  c.output(c.dense(ratio(x, spread), 2));
}

void recurrent_stack(CaseBuilder& c, Cell cell, int64_t width, int layers, int64_t steps) {
  const int64_t columns = gate_count(cell) * width;
  ValueId sequence = c.input(DType::F32, {steps, 3});
  const ValueId first_state = c.input(DType::F32, {width});
  for (int layer = 0; layer < layers; ++layer) {
    const std::vector<ValueId> outputs =
        add_recurrent(c.graph,
                      {c.dense(sequence, columns), c.weights({width, columns}, 0.05), first_state,
                       cell == Cell::Lstm ? first_state : c.weights({width})},
                      cell, false);
    sequence = outputs[0];
    c.output(outputs.back());
  }
  c.output(add_reduce(c.graph, sequence, Reduction::Mean, 2));
}

// Gates that reach both ends of the exponential's range, and go past them.
void saturated_gates(CaseBuilder& c) {
  const RecurrentInputs inputs{c.hostile_input(DType::F32, {2, 80}, 70), c.weights({20, 80}),
                               c.input(DType::F32, {20}), c.input(DType::F32, {20})};
  for (const ValueId output : add_recurrent(c.graph, inputs, Cell::Lstm, false)) c.output(output);
}

// Over 256 visible keys take several spans. About a tenth of the keys are masked.
void attention(CaseBuilder& c, int64_t queries, int64_t keys, const AttentionShape& shape) {
  const int64_t columns = shape.width() + shape.value_column;
  const auto tokens = [&](ValueId seed) {
    return add_map(c.graph, seed, c.weights({columns}, 3),
                   [](Expr a, Expr b) { return tanh(a * b + b); });
  };
  const Dim length = c.symbol("length", keys);
  const ValueId memory = tokens(c.input(DType::F32, {length, 1}));
  const ValueId bias = add_map(c.graph, c.input(DType::F32, {length, 1}),
                               [](Expr x) { return select(x > 1.3, x.like(kMaskedBias), x); });
  const ValueId mixed = add_attention(
      c.graph, {tokens(c.input(DType::F32, {queries, 1})), memory, memory, bias}, shape);
  c.output(add_reduce(c.graph, mixed, Reduction::Sum, 2));
}

}  // namespace

void add_gpu_cases(std::vector<GraphCase>& cases) {
  const auto add_recurrence = [&](std::string name, Cell cell, int64_t width, bool ragged) {
    cases.push_back({std::move(name), [=](CaseBuilder& c) { recurrence(c, cell, width, ragged); }});
  };
  add_recurrence("lstm_in_registers", Cell::Lstm, 96, false);
  add_recurrence("lstm_beyond_registers", Cell::Lstm, 141, true);
  add_recurrence("gru_in_a_cluster", Cell::Gru, 270, false);
  add_recurrence("tanh_cell_in_a_cluster", Cell::Tanh, 130, true);
  add_recurrence("lstm_ragged", Cell::Lstm, 40, true);
  add_recurrence("gru_ragged", Cell::Gru, 13, true);
  add_recurrence("gru_of_odd_width", Cell::Gru, 37, false);
  add_recurrence("gru_reset_first_of_two_runs", Cell::GruResetFirst, 70, false);
  add_recurrence("tanh_cell", Cell::Tanh, 33, true);
  add_recurrence("relu_cell", Cell::Relu, 2, false);
  cases.push_back(
      {"lstm_stack", [](CaseBuilder& c) { recurrent_stack(c, Cell::Lstm, 24, 3, 47); }});
  cases.push_back({"gru_stack", [](CaseBuilder& c) { recurrent_stack(c, Cell::Gru, 136, 2, 37); }});
  cases.push_back({"standardised_over_time", standardised_over_time});
  cases.push_back({"lstm_saturated", saturated_gates});
  cases.push_back({"separate_products", [](CaseBuilder& c) { separate_products(c, 200, 192); }});
  cases.push_back(
      {"separate_odd_products", [](CaseBuilder& c) { separate_products(c, 131, 150); }});
  cases.push_back({"attention_over_spans", [](CaseBuilder& c) {
                     attention(c, 11, 600,
                               {.heads = 2, .head_width = 5, .scale = 0.4, .value_column = 1});
                   }});
  cases.push_back({"attention_of_wide_heads", [](CaseBuilder& c) {
                     attention(c, 35, 3,
                               {.heads = 1, .head_width = 132, .scale = 0.1, .value_column = 4});
                   }});
  cases.push_back({"computed_factors", [](CaseBuilder& c) { computed_factors(c, 27, 70); }});
  cases.push_back({"long_computed_factors",
                   [](CaseBuilder& c) { computed_factors(c, c.symbol("length", 50), 20); }});
  cases.push_back({"deepest_product", deepest_product});
  cases.push_back({"neighbourhood", neighbourhood});
  cases.push_back({"unread_faults", unread_faults});
  cases.push_back({"indexing", indexing});
  cases.push_back({"strings_at_both_ends", strings_at_both_ends});
  cases.push_back({"leaves_into_network", leaves_into_network});
  cases.push_back({"forest_on_sequences", forest_on_sequences});
}

}  // namespace tael::test
