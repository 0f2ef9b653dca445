// Seeded graphs of no design, for what the written cases do not foresee.

#include <cmath>
#include <cstring>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "compiler/passes.h"
#include "engine/engine_file.h"
#include "engine/runner.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "support/graph_case.h"

namespace tael {
namespace {

// Every value is float32 [batch, a, b].
class RandomGraph {
 public:
  explicit RandomGraph(uint64_t seed) {
    builder.random = test::Random(seed);
    values_ = {builder.input(DType::F32, {between(1, 6), between(1, 70)})};
    for (int64_t count = between(2, 12); count > 0; --count)
      values_.push_back(any_node(between(0, 2) > 0 ? values_.back() : any_value()));
    builder.output(values_.back());
    if (const ValueId other = any_value(); other != values_.back()) builder.output(other);
  }

  test::CaseBuilder builder;

 private:
  int64_t between(int64_t low, int64_t high) { return builder.random.between(low, high); }
  ValueId any_value() { return values_[between(0, std::ssize(values_) - 1)]; }

  ValueId any_node(ValueId x) {
    Graph& graph = builder.graph;
    const Dims dims = graph.type(x).dims;
    const int axis = static_cast<int>(between(1, 2));
    const int64_t extent = dims[axis].constant();
    const ValueId other = any_value();
    const ValueId partner = graph.type(other).dims == dims ? other : x;
    const auto constant = [&] {
      return builder.weights(axis == 1 ? Shape{extent, 1} : Shape{extent});
    };
    switch (between(0, 10)) {
      case 0: return add_map(graph, x, [](Expr v) { return tanh(v); });
      case 1: return add_map(graph, x, partner, [](Expr a, Expr b) { return relu(a) - b * 0.5; });
      case 2: return add_map(graph, x, constant(), [](Expr a, Expr b) { return a * b; });
      case 3: return add_map(graph, constant(), x, [](Expr a, Expr b) { return a + b; });
      case 4: return add_transpose(graph, x, {0, 2, 1});
      case 5: return add_reshape(graph, x, {dims[0], dims[2], dims[1]});
      case 6: {
        const int64_t start = between(0, extent - 1);
        const int64_t step = between(1, 2);
        return add_slice(graph, x, axis, start, between(1, (extent - 1 - start) / step + 1), step);
      }
      case 7: return add_concat(graph, {x, partner}, axis);
      case 8: {
        const ValueId bounded = add_map(graph, partner, [](Expr v) { return tanh(v) * 0.2; });
        return add_matmul(graph, x, add_transpose(graph, bounded, {0, 2, 1}));
      }
      default: return builder.dense(x, between(1, 70));
    }
  }

  std::vector<ValueId> values_;
};

// Each output's first rows.
std::vector<std::vector<float>> run_rows(const Graph& graph, const Backend& backend,
                                         const Tensor& sample, int64_t rows, int threads = 1) {
  TensorView input = sample.view();
  input.shape[0] = rows;
  Runner runner(std::make_shared<const Engine>(graph, backend), threads);
  std::vector<std::vector<float>> outputs;
  for (const TensorView& output : runner.run({&input, 1}).outputs)
    outputs.emplace_back(output.values<float>().begin(), output.values<float>().end());
  return outputs;
}

TEST(RandomGraphs, PassesChangeOnlyRoundingAndKernelsAndFilesChangeNothing) {
  constexpr int64_t kRows = 7;
  for (uint64_t seed = 0; seed < 200; ++seed) {
    SCOPED_TRACE(seed);
    const test::CaseBuilder made = RandomGraph(seed).builder;
    const Tensor& sample = made.samples[0];
    Graph canonical = made.graph;
    canonicalize(canonical);
    const auto written = run_rows(made.graph, *make_reference_backend(), sample, kRows);
    const auto expected = run_rows(canonical, *make_reference_backend(), sample, kRows);
    for (size_t output = 0; output < written.size(); ++output) {
      ASSERT_EQ(written[output].size(), expected[output].size());
      float largest = 1;
      float gap = 0;
      for (size_t i = 0; i < written[output].size(); ++i) {
        largest = std::max(largest, std::abs(written[output][i]));
        gap = std::max(gap, std::abs(written[output][i] - expected[output][i]));
      }
      ASSERT_LE(gap, 1e-5 * largest);
    }

    const std::string file = engine_file_bytes(canonical);
    const Graph stored = read_engine_file(Buffer::copy_of(std::as_bytes(std::span(file))));
    for (int turn = 0; const cpu::Isa isa : cpu::supported_isas()) {
      const int64_t rows = 1 + (seed + turn++) % kRows;
      const auto actual = run_rows(stored, *make_cpu_backend(isa), sample, rows, 1 + seed % 2);
      for (size_t output = 0; output < actual.size(); ++output) {
        ASSERT_EQ(actual[output].size(), expected[output].size() / kRows * rows);
        ASSERT_EQ(std::memcmp(actual[output].data(), expected[output].data(),
                              actual[output].size() * sizeof(float)),
                  0);
      }
    }
  }
}

}  // namespace
}  // namespace tael
