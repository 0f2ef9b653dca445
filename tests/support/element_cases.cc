// Every scalar operation and cast, on every kind of value.

#include "ops/map.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

bool takes(ScalarOpInfo::Domain domain, DType dtype) {
  using enum ScalarOpInfo::Domain;
  if (domain == Number) return dtype != DType::Bool;
  return domain == Any || (domain == Float) == is_float(dtype);
}

void every_operation(CaseBuilder& c, DType dtype) {
  const ValueId a = c.hostile_input(dtype, {37}, is_float(dtype) ? 4 : 100);
  const ValueId b = c.hostile_input(dtype, {37}, 3);
  for (auto op = ScalarOp::Add; op <= ScalarOp::Cos;
       op = static_cast<ScalarOp>(static_cast<int>(op) + 1)) {
    if (!takes(info(op).domain, dtype)) continue;
    c.output(add_map(c.graph, a, b, [&](Expr x, Expr y) {
      return info(op).arity == 1 ? Expr::apply(op, x) : Expr::apply(op, x, y);
    }));
  }
  c.output(add_map(c.graph, a, b,
                   [](Expr x, Expr y) { return select(cast(y, DType::Bool), x, x.like(1)); }));
}

void every_cast(CaseBuilder& c, DType from) {
  const ValueId x = c.hostile_input(from, {37}, 300);
  for (auto to = DType::Bool; to <= DType::F64; to = static_cast<DType>(static_cast<int>(to) + 1)) {
    const ValueId result = add_cast(c.graph, x, to);
    c.output(result);
    if (is_half(to)) c.output(add_cast(c.graph, result, DType::F32));
  }
}

void broadcasts(CaseBuilder& c) {
  const Dim length = c.symbol("length", 19);
  const ValueId cube = c.input(DType::F32, {length, 33});
  const ValueId column = c.input(DType::F32, {length, 1});
  const ValueId line = c.input(DType::F32, {1, 33});
  const ValueId flag = c.input(DType::Bool, {1, 1});
  const ValueId outer = add_map(c.graph, column, line, [](Expr a, Expr b) { return a * b; });
  c.output(add_map(c.graph, {cube, outer, flag, c.weights({33}), c.weights({})},
                   [](std::span<const Expr> x) { return select(x[2], x[0] * x[3] + x[1], x[4]); }));
}

// More terms and inputs than fusion will put in one formula.
void long_chain(CaseBuilder& c) {
  const ValueId first = c.input(DType::F32, {21});
  ValueId x = first;
  for (int link = 0; link < 30; ++link) {
    x = add_map(c.graph, {x, first, c.weights({21})}, [&](std::span<const Expr> v) {
      return tanh(v[0] * v[2] + v[1] * (1.0 / (link + 1)));
    });
  }
  c.output(x);
}

}  // namespace

void add_element_cases(std::vector<GraphCase>& cases) {
  for (const DType dtype :
       {DType::F32, DType::F64, DType::I64, DType::I32, DType::U8, DType::Bool}) {
    cases.push_back({fmt::format("operations_on_{}", dtype_name(dtype)),
                     [=](CaseBuilder& c) { every_operation(c, dtype); }});
  }
  for (const DType dtype : {DType::F32, DType::F64, DType::I64, DType::Bool}) {
    cases.push_back({fmt::format("casts_from_{}", dtype_name(dtype)),
                     [=](CaseBuilder& c) { every_cast(c, dtype); }});
  }
  cases.push_back({"broadcasts", broadcasts});
  cases.push_back({"long_chain", long_chain});
}

}  // namespace tael::test
