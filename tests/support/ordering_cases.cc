// Operators whose result depends on an order: ranking, scattering, accumulating and counting.

#include "ops/accumulate.h"
#include "ops/couple.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/scatter.h"
#include "ops/terms.h"
#include "ops/top.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

void top_elements(CaseBuilder& c, DType dtype) {
  for (const auto& [width, count] :
       {std::pair(1, 1), {30, 30}, {100, 3}, {200, 150}, {6, 2}, {301, 40}, {800, 130}}) {
    const ValueId x = c.hostile_input(dtype, {2, width}, 9);
    for (const bool largest : {true, false})
      for (const ValueId output : add_top(c.graph, x, count, largest)) c.output(output);
  }
}

void scattered_updates(CaseBuilder& c, DType dtype) {
  const Dim count = c.symbol("updates", 13);
  const ValueId x = c.hostile_input(dtype, {5, 6}, 3);
  const ValueId updates = c.hostile_input(dtype, {count, 6}, 3);
  const auto within = [&](ValueId indices) {
    return add_map(c.graph, indices,
                   [](Expr at) { return Expr::apply(ScalarOp::TruncMod, at, at.like(5)); });
  };
  const ValueId for_lines = within(c.input(DType::I64, {count, 1}, 50));
  const ValueId for_elements = within(c.input(DType::I64, {count, 6}, 50));
  for (const Merge merge : {Merge::Replace, Merge::Add, Merge::Multiply, Merge::Min, Merge::Max})
    for (const ValueId indices : {for_lines, for_elements})
      c.output(add_scatter(c.graph, x, indices, updates, 1, merge));
  const ValueId shared = c.graph.add_constant(Tensor::of<int64_t>({1, 1, 6}, {0, -1, 2, 2, 5, 0}));
  c.output(add_scatter(c.graph, x, shared, x, 2, Merge::Add));
}

void scattered_lines(CaseBuilder& c) {
  const ValueId indices = c.input(DType::I64, {11, 1}, 4);
  for (const int64_t width : {2, 4, 8, 37}) {
    const ValueId x = c.hostile_input(DType::F32, {5, width}, 3);
    const ValueId updates = c.hostile_input(DType::F32, {11, width}, 3);
    for (const Merge merge : {Merge::Replace, Merge::Add, Merge::Multiply, Merge::Min, Merge::Max})
      c.output(add_scatter(c.graph, x, indices, updates, 1, merge));
  }
}

void scattered_out_of_range(CaseBuilder& c) {
  const ValueId x = c.input(DType::F32, {9});
  const ValueId indices = c.input(DType::I64, {2}, 11);
  c.output(add_scatter(c.graph, x, indices, add_slice(c.graph, x, 1, 0, 2), 1, Merge::Add));
}

void running_totals(CaseBuilder& c, DType dtype) {
  const ValueId x = c.hostile_input(dtype, {7, c.symbol("length", 45)}, 2);
  for (const int axis : {1, 2})
    for (const Reduction reduction : {Reduction::Sum, Reduction::Product})
      c.output(add_accumulate(c.graph, x, reduction, axis));
}

void coupled_pairs(CaseBuilder& c) {
  for (const int64_t classes : {2, 5}) {
    const ValueId odds = c.input(DType::F32, {classes * (classes - 1) / 2}, 3);
    c.output(add_couple_pairs(c.graph, add_map(c.graph, odds, [](Expr x) { return sigmoid(x); }),
                              classes));
  }
}

void counted_terms(CaseBuilder& c) {
  const TermList list{{{{1}, 0}, {{2, 0}, 3}, {{0}, 1}, {{2, 0, 1}, 2}}, 3, 4, 1};
  c.output(add_count_terms(c.graph, c.input(DType::I64, {40}, 4), list));
}

}  // namespace

void add_ordering_cases(std::vector<GraphCase>& cases) {
  for (const DType dtype : {DType::F32, DType::F64, DType::I64}) {
    const std::string type(dtype_name(dtype));
    cases.push_back({"top_" + type, [=](CaseBuilder& c) { top_elements(c, dtype); }});
    cases.push_back({"scatter_" + type, [=](CaseBuilder& c) { scattered_updates(c, dtype); }});
    cases.push_back({"accumulate_" + type, [=](CaseBuilder& c) { running_totals(c, dtype); }});
  }
  cases.push_back({"scatter_lines", scattered_lines});
  cases.push_back({"scatter_out_of_range", scattered_out_of_range});
  cases.push_back({"coupled_pairs", coupled_pairs});
  cases.push_back({"counted_terms", counted_terms});
}

}  // namespace tael::test
