// Products, formulas, joins and look-ups whose operands are transposed, sliced or broadcast.

#include "ops/dequantize.h"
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

// Each operand as it lies and transposed: narrow, deep, and tall enough for several blocks.
void products_of_views(CaseBuilder& c) {
  const auto operand = [&](int64_t rows, int64_t columns, bool transposed) {
    if (!transposed) return c.input(DType::F32, {rows, columns});
    return add_transpose(c.graph, c.input(DType::F32, {columns, rows}), {0, 2, 1});
  };
  const int64_t shapes[][3] = {{1, 9, 1}, {21, 5, 1}, {7, 270, 19}, {25, 6, 80}, {200, 2, 3}};
  for (const auto [m, k, n] : shapes) {
    for (const bool transposed : {false, true})
      c.output(add_matmul(c.graph, operand(m, k, transposed), operand(k, n, !transposed)));
  }
}

// Heads that are cut from one projection and then stacked with the rows, as for torch.bmm.
void stacked_heads(CaseBuilder& c) {
  Graph& graph = c.graph;
  const Dim length = c.symbol("length", 13);
  const ValueId both = c.input(DType::F32, {length, 48});
  const auto heads = [&](int64_t start) {
    const ValueId own = add_slice(graph, both, 2, start, 24);
    const ValueId split = add_reshape(graph, own, {c.batch(), length, 3, 8});
    return add_reshape(graph, add_transpose(graph, split, {0, 2, 1, 3}),
                       {c.batch() * 3, length, 8});
  };
  const ValueId scores = add_matmul(graph, heads(0), add_transpose(graph, heads(24), {0, 2, 1}));
  const ValueId table =
      add_reshape(graph, add_expand(graph, c.weights({3, 8, 16}), {c.batch(), 3, 8, 16}),
                  {c.batch() * 3, 8, 16});
  const ValueId places =
      add_map(graph, add_reshape(graph, add_range(graph, 0, length), {length, 1}),
              add_range(graph, 0, length), [](Expr a, Expr b) { return a - b; });
  const ValueId relative = add_pick(graph, add_matmul(graph, heads(0), table),
                                    add_expand(graph, places, {c.batch() * 3, length, length}), 2);
  const ValueId sum = add_map(graph, scores, add_transpose(graph, relative, {0, 2, 1}),
                              [](Expr a, Expr b) { return a + b; });
  c.output(add_reshape(graph, sum, {c.batch(), 3, length, length}));
}

void joins_of_views(CaseBuilder& c) {
  Graph& graph = c.graph;
  const ValueId x = c.hostile_input(DType::F32, {5, 34});
  const ValueId low = add_slice(graph, x, 2, 0, 17);
  const ValueId high = add_slice(graph, x, 2, 33, 17, -1);
  c.output(add_map(graph, low, high, [](Expr a, Expr b) { return a * sigmoid(b); }));
  const ValueId column = add_expand(graph, c.input(DType::F32, {5, 1}), {c.batch(), 5, 6});
  c.output(add_concat(graph, {high, column, add_slice(graph, x, 2, 4, 1), low}, 2));
  c.output(
      add_concat(graph, {add_transpose(graph, c.input(DType::F32, {34, 9}), {0, 2, 1}), x}, 1));

  const ValueId ids = c.input(DType::I64, {3}, 11);  // A few are out of range.
  const auto look_up = [&](int64_t field, int64_t width) {
    const ValueId own = add_reshape(graph, add_slice(graph, ids, 1, field, 1), {c.batch()});
    return add_gather(graph, c.weights({10, width}), own, 0);
  };
  c.output(add_concat(graph, {look_up(0, 16), look_up(1, 1), look_up(2, 7)}, 1));
  c.output(
      add_pick(graph, x, add_expand(graph, c.input(DType::I64, {2, 1}, 5), {c.batch(), 2, 34}), 1));
}

void short_rows(CaseBuilder& c) {
  for (const int64_t width : {2, 4, 7, 8, 13, 25, 41}) {
    const ValueId x = c.hostile_input(DType::F32, {3, width}, 9);
    c.output(add_softmax(c.graph, x));
    c.output(add_layer_norm(c.graph, x, c.weights({width}), c.weights({width}), 1e-5));
    for (const int axis : {1, 2}) {
      for (const Reduction reduction : {Reduction::Mean, Reduction::Min, Reduction::Max})
        c.output(add_reduce(c.graph, x, reduction, axis));
    }
  }
}

// Cheap terms, read once or often, between dear ones.
void seeded_formulas(CaseBuilder& c) {
  constexpr ScalarOp kOps[] = {ScalarOp::Add,      ScalarOp::Subtract, ScalarOp::Multiply,
                               ScalarOp::Divide,   ScalarOp::Minimum,  ScalarOp::Maximum,
                               ScalarOp::Relu,     ScalarOp::Negate,   ScalarOp::Abs,
                               ScalarOp::Round,    ScalarOp::Tanh,     ScalarOp::Less,
                               ScalarOp::LessEqual};
  const std::vector inputs{c.hostile_input(DType::F32, {3}, 3),
                           c.hostile_input(DType::F32, {3}, 3)};
  for (int formula = 0; formula < 24; ++formula) {
    c.output(add_map(c.graph, inputs, [&](std::span<const Expr> x) {
      std::vector<Expr> terms{x[0].like(0), x[0].like(-0.0), x[0].like(1.5), x[0], x[1]};
      const auto any = [&] { return terms[c.random.between(0, std::ssize(terms) - 1)]; };
      for (int64_t left = c.random.between(1, formula < 20 ? 8 : 60); left > 0; --left) {
        const ScalarOp op = kOps[c.random.between(0, std::size(kOps) - 1)];
        std::array args{terms.back(), any()};
        if (info(op).arity == 2 && c.random.chance(0.5)) std::swap(args[0], args[1]);
        Expr term = Expr::apply(op, std::span(args).first(info(op).arity));
        if (info(op).gives_bool) {
          const Expr if_true = any();
          term = select(term, if_true, any());
        }
        terms.push_back(term);
      }
      return terms.back();
    }));
  }
}

void quantised_and_back(CaseBuilder& c) {
  const ValueId x = c.hostile_input(DType::F32, {45}, 4);
  for (const DType dtype : {DType::I8, DType::U8}) {
    for (const Shape& shape : {Shape{}, Shape{45}}) {
      const ValueId zero =
          c.graph.add_constant(Tensor::of<float>({}, {dtype == DType::U8 ? 0.0F : 3}));
      const ValueId scale = c.weights(shape, 0.03);
      const ValueId levels = add_map(c.graph, {x, zero, scale},
                                     [&](std::span<const Expr> v) { return quantize(v, dtype); });
      c.output(add_map(c.graph, {levels, zero, scale},
                       [](std::span<const Expr> v) { return dequantize(v); }));
    }
  }
}

}  // namespace

void add_view_cases(std::vector<GraphCase>& cases) {
  cases.push_back({"products_of_views", products_of_views});
  cases.push_back({"stacked_heads", stacked_heads});
  cases.push_back({"joins_of_views", joins_of_views});
  cases.push_back({"short_rows", short_rows});
  cases.push_back({"quantised_and_back", quantised_and_back});
  cases.push_back({"seeded_formulas", seeded_formulas});
}

}  // namespace tael::test
