#include "engine/runner.h"

#include <bit>
#include <cfenv>
#include <cmath>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/range.h"
#include "support/errors.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

// y0 = table[ids] + positions[:length] * amounts, and on request y1 = table[ids].
Runner make_runner(const EngineOptions& options = {}) {
  CaseBuilder c;
  Graph& graph = c.graph;
  const Dim length = c.symbol("length", 2);
  const ValueId table = graph.add_constant(Tensor::of<float>({3}, {10, 20, 30}));
  const ValueId found = add_gather(graph, table, c.input(DType::I64, {length}), 0);
  graph.nodes.back().name = "merchant";
  const ValueId positions =
      add_slice(graph, graph.add_constant(Tensor::of<float>({2}, {0, 1})), 0, 0, length);
  c.output(add_map(graph, {found, positions, c.input(DType::F32, {1})},
                   [](std::span<const Expr> x) { return x[0] + x[1] * x[2]; }));
  c.output(found);
  graph.outputs[1].on_request = true;
  return Runner(std::make_shared<Engine>(graph, *make_cpu_backend(), options));
}

constexpr int64_t kIds[] = {0, 1, 2, 3, -1, 0};
constexpr float kAmounts[] = {5, 6, INFINITY};

TEST(Runner, KeepsWhatDependsOnlyOnALengthUntilThatChanges) {
  CaseBuilder c;
  const Dim length = c.symbol("length", 1);
  const ValueId x = c.input(DType::F32, {length});
  const ValueId ramp = add_cast(c.graph, add_range(c.graph, length, length), DType::F32);
  const ValueId sums = add_map(c.graph, x, ramp, [](Expr a, Expr b) { return a + b; });
  // These joins would take the ramp's memory, if that were free once it has been read.
  c.output(add_slice(c.graph, add_concat(c.graph, {add_concat(c.graph, {sums, x}, 1), x}, 1), 1, 0,
                     length));
  Runner runner(std::make_shared<Engine>(c.graph, *make_cpu_backend()));
  const std::vector ones(64, 1.0F);
  for (const Shape& shape :
       {Shape{1, 5}, {1, 5}, {2, 3}, {1, 3}, {2, 5}, {12, 5}, {1, 9}, {1, 9}}) {
    const TensorView input{DType::F32, shape, ones.data()};
    const auto y = runner.run({&input, 1}).outputs[0].values<float>();
    for (int64_t at = 0; at < shape.elements(); ++at)
      ASSERT_EQ(y[at], 1 + shape[1] + at % shape[1]);
  }
}

TEST(Runner, FailsOneRowAloneAndGivesOneNan) {
  Runner runner = make_runner();
  const Results results =
      runner.run(std::array{TensorView::of(kIds, {3, 2}), TensorView::of(kAmounts, {3, 1})});
  ASSERT_EQ(results.outputs.size(), 1);
  const auto y = results.outputs[0].values<float>();
  EXPECT_EQ(y[0], 10);
  EXPECT_EQ(y[1], 25);
  for (const int at : {2, 3, 4}) EXPECT_EQ(std::bit_cast<uint32_t>(y[at]), 0x7fc00000);
  EXPECT_EQ(y[5], INFINITY);
  EXPECT_EQ(results.failed_rows, 1);
  EXPECT_EQ(runner.engine().describe(results.faults[1]),
            "an index is out of range for a table of 3 entries (in layer 'merchant')");
}

TEST(Runner, NamesTheInputThatIsWrongAndRecovers) {
  Runner runner = make_runner();
  const TensorView amounts = TensorView::of(kAmounts, {1, 1});
  const auto refuses = [&](std::string_view message, const std::vector<TensorView>& inputs) {
    return fails_with(message, [&] { runner.run(inputs); });
  };
  EXPECT_TRUE(refuses("takes 2 inputs, but got 1", {amounts}));
  EXPECT_TRUE(refuses("input 'x0' must be int64 [batch, length], but is float32 [1, 1]",
                      {amounts, amounts}));
  EXPECT_TRUE(refuses(
      "input 'x1' must be float32 [batch, 1] (with batch = 2, length = 1), but is float32 [1, 1]",
      {TensorView::of(kIds, {2, 1}), amounts}));
  EXPECT_TRUE(
      refuses("of an axis of 2 (with length = 3)", {TensorView::of(kIds, {1, 3}), amounts}));
  EXPECT_EQ(
      runner.run(std::array{TensorView::of(kIds, {1, 1}), amounts}).outputs[0].values<float>()[0],
      10);
}

TEST(Runner, IgnoresTheCallersRoundingMode) {
  Runner runner = make_runner();
  const float tiny = 1e-10F;
  std::fesetround(FE_UPWARD);
  const Results results =
      runner.run(std::array{TensorView::of(kIds, {1, 2}), TensorView::of(&tiny, {1, 1})});
  const volatile float twenty = 20;
  const volatile float callers_sum = twenty + tiny;
  std::fesetround(FE_TONEAREST);
  EXPECT_EQ(results.outputs[0].values<float>()[1], 20);
  EXPECT_TRUE(callers_sum > 20);
}

TEST(Engine, ComputesTheOutputsThatAreAskedFor) {
  Runner runner = make_runner({.outputs = {"y1"}});
  EXPECT_EQ(runner.run(std::array{TensorView::of(kIds, {1, 2}), TensorView::of(kAmounts, {1, 1})})
                .outputs[0]
                .values<float>()[1],
            20);
  EXPECT_TRUE(fails_with("no output 'z': it has y0, y1", [] { make_runner({.outputs = {"z"}}); }));
}

TEST(Device, ParsesOrSaysWhatItTakes) {
  EXPECT_EQ(to_string(parse_device("cuda:3")), "cuda:3");
  for (const char* text : {"gpu", "cuda:", "cuda:-1", "cuda:1x"})
    EXPECT_TRUE(fails_with("use cpu, cuda", [&] { parse_device(text); })) << text;
}

}  // namespace
}  // namespace tael::test
