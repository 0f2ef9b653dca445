// Operators that move elements or combine them along an axis.

#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

void movements(CaseBuilder& c, DType dtype) {
  Graph& graph = c.graph;
  const Dim length = c.symbol("length", 11);
  const ValueId x = c.input(dtype, {length, 6}, 100);
  c.output(add_transpose(graph, x, {0, 2, 1}));
  c.output(add_slice(graph, x, 1, length - 1, floor_div(length + 1, 2), -2));
  c.output(add_slice(graph, x, 2, 1, 3));
  c.output(
      add_concat(graph, {x, add_expand(graph, c.weights({6}, 9, dtype), {c.batch(), 2, 6}), x}, 1));
  c.output(add_gather(graph, x, graph.add_constant(Tensor::of<int64_t>({2, 2}, {5, 0, -1, 2})), 2));
  const ValueId time_major =
      add_reshape(graph, add_transpose(graph, x, {1, 0, 2}), {length * c.batch(), 6});
  c.output(add_transpose(graph, add_reshape(graph, time_major, {length, c.batch(), 3, 2}),
                         {1, 3, 0, 2}));
}

void outputs_that_are_copies(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {6});
  c.input(DType::I32, {2});  // Nothing reads it.
  const ValueId y = add_map(c.graph, x, [](Expr element) { return element + 1; });
  for (const ValueId output : {x, y, y, add_reshape(c.graph, y, {c.batch(), 2, 3})})
    c.output(output);
  c.output(add_slice(c.graph, y, 1, 0, 0));
}

void reductions(CaseBuilder& c, DType dtype) {
  const ValueId x = c.hostile_input(dtype, {9, c.symbol("length", 77)}, 5);
  for (const int axis : {1, 2}) {
    for (const Reduction reduction :
         {Reduction::Sum, Reduction::Mean, Reduction::Product, Reduction::Min, Reduction::Max}) {
      c.output(add_reduce(c.graph, x, reduction, axis));
    }
    c.output(add_arg_reduce(c.graph, x, Reduction::Max, axis));
    c.output(add_arg_reduce(c.graph, x, Reduction::Min, axis, true));
  }
}

void normalisations(CaseBuilder& c, DType dtype) {
  for (const int64_t width : {1, 5, 32, 333}) {
    const ValueId x = c.hostile_input(dtype, {2, width}, 30);
    c.output(add_softmax(c.graph, x));
    c.output(add_layer_norm(c.graph, x, c.weights({width}, 1, dtype), c.weights({width}, 1, dtype),
                            1e-12));
  }
}

// Two look-ups can reject a row, one of them with the rows not outermost.
void rejected_rows(CaseBuilder& c) {
  const ValueId ids = add_transpose(c.graph, c.input(DType::I32, {3}, 11), {1, 0});
  c.output(add_transpose(c.graph, add_gather(c.graph, c.weights({10}), ids, 0), {1, 0}));
  c.output(add_gather(c.graph, c.weights({7, 3}, 50, DType::I64),
                      c.hostile_input(DType::I64, {}, 7), 0));
}

void embedding_bags(CaseBuilder& c) {
  const auto bag = [&](ValueId ids, const Shape& table) {
    c.output(add_reduce(c.graph, add_gather(c.graph, c.weights(table), ids, 0), Reduction::Sum,
                        c.graph.type(ids).rank() - 1));
  };
  bag(c.input(DType::I32, {70}, 300), {300, 85});  // A few ids are out of range.
  bag(c.input(DType::I64, {2, 3}, 8), {9, 1});
}

// These graphs run a whole call at once.
void mixed_rows(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {12});
  const ValueId mean = add_reduce(c.graph, x, Reduction::Mean, 0);
  c.output(add_map(c.graph, c.dense(x, 12), mean, [](Expr a, Expr b) { return a - b; }));
  c.output(mean);
}

void fixed_shapes(CaseBuilder& c) {
  c.samples.push_back(c.random.tensor(DType::F32, {3, 20}));
  c.output(c.dense(c.graph.add_input("x", {DType::F32, {3, 20}}), 4));
  c.output(c.weights({2}));
}

}  // namespace

void add_shape_cases(std::vector<GraphCase>& cases) {
  const auto add = [&](std::string_view name, DType dtype, void (*describe)(CaseBuilder&, DType)) {
    cases.push_back({fmt::format("{}_of_{}", name, dtype_name(dtype)),
                     [=](CaseBuilder& c) { describe(c, dtype); }});
  };
  for (const DType dtype : {DType::F32, DType::I64, DType::U8}) add("movements", dtype, movements);
  for (const DType dtype : {DType::F32, DType::F64, DType::I32})
    add("reductions", dtype, reductions);
  for (const DType dtype : {DType::F32, DType::F64}) add("normalisations", dtype, normalisations);
  cases.push_back({"outputs_that_are_copies", outputs_that_are_copies});
  cases.push_back({"embedding_bags", embedding_bags});
  cases.push_back({"rejected_rows", rejected_rows});
  cases.push_back({"mixed_rows", mixed_rows});
  cases.push_back({"fixed_shapes", fixed_shapes});
}

}  // namespace tael::test
