#include "support/graph_case.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "compiler/passes.h"
#include "ops/map.h"
#include "ops/matmul.h"

namespace tael::test {
namespace {

template <class T>
T hostile_value(Random& random) {
  using Limits = std::numeric_limits<T>;
  const T values[] = {T(0),
                      T(1),
                      T(-1),
                      T(0.5),
                      T(2.5),
                      T(100),
                      Limits::max(),
                      Limits::lowest(),
                      Limits::min(),
                      Limits::denorm_min(),
                      Limits::infinity(),
                      Limits::quiet_NaN()};
  const T value = values[random.between(0, std::size(values) - 1)];
  if constexpr (std::is_floating_point_v<T>) return random.chance(0.5) ? -value : value;
  return value;
}

}  // namespace

Dim CaseBuilder::symbol(std::string_view name, int64_t value) {
  symbols.push_back(value);
  return graph.symbol(name);
}

ValueId CaseBuilder::input(Tensor sample, Dims row) {
  row.insert(row.begin(), batch());
  samples.push_back(std::move(sample));
  return graph.add_input(fmt::format("x{}", graph.inputs.size()), {samples.back().dtype(), row});
}

ValueId CaseBuilder::input(DType dtype, const Dims& row, double scale) {
  Shape shape{kRows};
  for (const Dim& dim : row) shape.push_back(dim.evaluate(symbols));
  return input(random.tensor(dtype, shape, scale), row);
}

ValueId CaseBuilder::hostile_input(DType dtype, const Dims& row, double scale) {
  const ValueId id = input(dtype, row, scale);
  visit_number(dtype, [&]<class T>(T) {
    const auto elements = samples.back().mutable_values<T>();
    const size_t width = elements.size() / kRows;
    for (size_t at = 0; at < elements.size(); ++at) {
      if (at / width % 5 == 4 && random.chance(0.5)) elements[at] = hostile_value<T>(random);
    }
  });
  return id;
}

ValueId CaseBuilder::weights(const Shape& shape, double scale, DType dtype) {
  return graph.add_constant(random.tensor(dtype, shape, scale));
}

ValueId CaseBuilder::dense(ValueId x, int64_t width) {
  const int64_t depth = graph.type(x).dims.back().constant();
  const ValueId product =
      add_matmul(graph, x, weights({depth, width}, 1 / std::sqrt(static_cast<double>(depth + 1))));
  return add_map(graph, product, weights({width}, 0.3), [](Expr a, Expr b) { return a + b; });
}

void CaseBuilder::output(ValueId value) {
  graph.outputs.push_back({fmt::format("y{}", graph.outputs.size()), value});
}

CaseBuilder GraphCase::build(bool canonical) const {
  CaseBuilder builder;
  describe(builder);
  if (canonical) canonicalize(builder.graph);
  return builder;
}

const GraphCase& find_case(const std::vector<GraphCase>& cases, std::string_view name) {
  return cases.at(std::ranges::find(cases, name, &GraphCase::name) - cases.begin());
}

const std::vector<GraphCase>& graph_cases() {
  static const std::vector<GraphCase> all = [] {
    std::vector<GraphCase> cases;
    add_attention_cases(cases);
    add_element_cases(cases);
    add_forest_cases(cases);
    add_gpu_cases(cases);
    add_network_cases(cases);
    add_shape_cases(cases);
    add_ordering_cases(cases);
    add_integer_cases(cases);
    add_view_cases(cases);
    add_window_cases(cases);
    return cases;
  }();
  return all;
}

}  // namespace tael::test
