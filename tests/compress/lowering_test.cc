#include "compress/lowering.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <set>

#include <gtest/gtest.h>

#include "backends/cpu/cpu_backend.h"
#include "backends/reference/reference_backend.h"
#include "engine/device_kind.h"
#include "engine/runner.h"
#include "engine/tuning.h"
#include "ops/half_operands.h"
#include "support/graph_case.h"

namespace tael::compress {
namespace {

test::CaseBuilder built_case(std::string_view name) {
  return std::ranges::find(test::graph_cases(), name, &test::GraphCase::name)->build();
}

std::vector<float> last_output(const Graph& graph, const test::CaseBuilder& c,
                               const Backend& backend) {
  std::vector<TensorView> views(c.samples.size());
  std::ranges::transform(c.samples, views.begin(), &Tensor::view);
  Runner runner(std::make_shared<Engine>(graph, backend), 2);
  const auto values = runner.run(views).outputs.back().values<float>();
  return {values.begin(), values.end()};
}

Graph all_in(const Graph& graph, Precision precision) {
  Lowering lowering(graph);
  return lowering.lower(Plan(lowering.layers().size(), precision));
}

TEST(Lowering, HalvesHaveTheReferenceBitsWithoutInstructionsOfTheirOwn) {
  const test::CaseBuilder c = built_case("short_encoder");
  for (const Precision precision : {Precision::Fp16, Precision::Bf16}) {
    const Graph graph = all_in(c.graph, precision);
    EXPECT_FALSE(is_portable(graph));
    const std::vector<float> expected = last_output(graph, c, *make_reference_backend());
    for (const cpu::Isa isa : cpu::supported_isas()) {
      if (precision == Precision::Bf16 && isa.has(cpu::Feature::Bfloat16)) continue;
      EXPECT_EQ(last_output(graph, c, *make_cpu_backend(isa)), expected);
    }
  }
}

TEST(Lowering, BfloatsOfAnEarlierReleaseKeepTheirBits) {
  const test::CaseBuilder c = built_case("short_encoder");
  Graph graph = all_in(c.graph, Precision::Bf16);
  for (Node& node : graph.nodes)
    std::erase_if(node.attributes,
                  [](const auto& it) { return it.name == kHalfOperandsAttribute; });
  EXPECT_EQ(last_output(graph, c, *make_cpu_backend(cpu::processor_isa())),
            last_output(graph, c, *make_reference_backend()));
}

TEST(Lowering, BfloatsAreBoundToTheirInstructions) {
  const Graph graph = built_case("odd_tower").graph;
  std::set<std::string> kinds;
  for (const cpu::Isa isa : cpu::supported_isas()) {
    const auto backend = make_cpu_backend(isa);
    EXPECT_EQ(device_kind(all_in(graph, Precision::Fp16), *backend), "cpu");
    EXPECT_TRUE(kinds.insert(device_kind(all_in(graph, Precision::Bf16), *backend)).second);
  }
}

TEST(Lowering, BfloatInstructionsGiveARowTheSameBitsInAnyBatch) {
  if (!cpu::processor_isa().has(cpu::Feature::Bfloat16))
    GTEST_SKIP() << "this processor has no instructions for BF16";
  for (const char* name :
       {"normed_tower", "odd_tower", "deep_and_cross", "residual_images", "short_encoder"}) {
    const test::CaseBuilder c = built_case(name);
    const Graph graph = all_in(c.graph, Precision::Bf16);
    test::CaseBuilder first_row = c;
    for (Tensor& sample : first_row.samples) {
      TensorView row = sample.view();
      row.shape[0] = 1;
      sample = Tensor::copy_of(row);
    }
    const std::vector<float> expected = last_output(graph, c, *make_reference_backend());
    for (const cpu::Isa isa : cpu::supported_isas()) {
      const std::vector<float> together = last_output(graph, c, *make_cpu_backend(isa));
      const std::vector<float> alone = last_output(graph, first_row, *make_cpu_backend(isa));
      EXPECT_EQ(std::memcmp(alone.data(), together.data(), alone.size() * sizeof(float)), 0)
          << name;
      for (size_t at = 0; at < expected.size(); ++at) {
        ASSERT_EQ(std::isfinite(together[at]), std::isfinite(expected[at])) << name;
        if (!std::isfinite(expected[at])) continue;
        // A sum's last bit may tip its rounding to the 8 bits that the next layer takes.
        ASSERT_NEAR(together[at], expected[at], 0x1p-6 * std::max(1.0F, std::abs(expected[at])))
            << name;
      }
    }
  }
}

TEST(Lowering, TheErrorIsThatOfTheBitsKept) {
  const test::CaseBuilder c = built_case("normed_tower");
  const auto backend = make_cpu_backend(cpu::default_isa());
  const std::vector<float> exact = last_output(c.graph, c, *backend);
  for (const auto& [precision, bits] : {std::pair{Precision::Fp16, 11},
                                        {Precision::Bf16, 8},
                                        {Precision::Int8, 7},
                                        {Precision::Int4, 3}}) {
    const std::vector<float> got = last_output(all_in(c.graph, precision), c, *backend);
    double errors = 0;
    double squares = 0;
    for (size_t at = 0; at < got.size(); ++at) {
      errors += std::pow(got[at] - exact[at], 2);
      squares += std::pow(exact[at], 2);
    }
    const double in_last_places = std::ldexp(std::sqrt(errors / squares), bits);
    EXPECT_GT(in_last_places, 0.25) << precision_name(precision);
    EXPECT_LT(in_last_places, 4) << precision_name(precision);
  }
}

TEST(Lowering, KeepsTheNamesAndShapesOfTheLayers) {
  const Graph graph = built_case("deep_and_cross").graph;
  const std::vector<Layer> before = find_layers(graph);
  const std::vector<Layer> after = find_layers(all_in(graph, Precision::Int4));
  ASSERT_EQ(after.size(), 5);
  for (size_t at = 0; at < after.size(); ++at) {
    EXPECT_EQ(std::tie(after[at].name, after[at].rows, after[at].width),
              std::tie(before[at].name, before[at].rows, before[at].width));
    EXPECT_EQ(after[at].precision, Precision::Int4);
  }
}

TEST(Tuning, NoAnswerChangesABit) {
  const test::CaseBuilder c = built_case("separate_odd_products");
  const auto backend = make_cpu_backend(cpu::default_isa());
  const std::vector<float> expected = last_output(c.graph, c, *backend);
  const auto questions_of = [&](const Graph& graph) {
    return Engine(graph, *backend).program().questions(c.symbols);
  };
  ASSERT_GE(questions_of(c.graph).size(), 3);
  for (const Question& question : questions_of(c.graph)) {
    for (const std::string& answer : question.answers) {
      Graph graph = c.graph;
      graph.tuning = {{backend->hardware(), question.name, answer}};
      const std::vector<float> got = last_output(graph, c, *backend);
      EXPECT_TRUE(
          std::ranges::equal(std::as_bytes(std::span(got)), std::as_bytes(std::span(expected))));
      for (const Question& again : questions_of(graph))
        EXPECT_TRUE(again.name != question.name || again.answers[0] == answer);
    }
  }
}

}  // namespace
}  // namespace tael::compress
