// What can be checked of the GPU's code without a GPU.

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <set>

#include <gtest/gtest.h>

#include "backends/cuda/codegen/mailbox.h"
#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/peak_loops.h"
#include "backends/cuda/codegen/planner.h"
#include "backends/cuda/codegen/tables.h"
#include "backends/cuda/runtime/kernel_cache.h"
#include "backends/cuda/runtime/nvrtc.h"
#include "backends/cuda/runtime/stage.h"
#include "compiler/memory_plan.h"
#include "ops/gather.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "support/graph_case.h"
#include "support/scratch_folder.h"
#include "support/sequence_model.h"

namespace tael::cuda {
namespace {

using test::CaseBuilder;
using test::graph_cases;
using test::GraphCase;

const Target kT4{75, 40, 64 << 10};
const Target kA100{80, 108, 163 << 10};
const Target kL4{89, 58, 99 << 10};
const Target kH100{90, 132, 227 << 10, [] { return 16; }};
const Target kB200{100, 148, 227 << 10, [] { return 16; }};
const Target kRtx5090{120, 170, 99 << 10, [] { return 8; }};

CaseBuilder build_case(std::string_view name) {
  return test::find_case(graph_cases(), name).build();
}

CaseBuilder in_half(std::string_view name) {
  return test::lowered_case(test::find_case(graph_cases(), name), compress::Precision::Fp16)
      .build();
}

// The plan of each segment that runs on the GPU, for calls of up to `rows`.
std::vector<Plan> plans_for(CaseBuilder built, const Target& target, int64_t rows) {
  separate_outputs(built.graph);
  std::vector<Plan> plans;
  for (Segment& segment : split_into_segments(built.graph)) {
    if (segment.layout)
      built.symbols[kBatchSymbol] = segment.tokens ? std::min<int64_t>(rows, 256) : rows;
    if (segment.tokens) {
      built.symbols.resize(built.graph.symbols.size());
      built.symbols.back() = segment.tokens->most.evaluate(built.symbols);
    }
    if (segment.on_gpu) plans.push_back(Planner(std::move(segment), target).plan(built.symbols));
  }
  return plans;
}

class Compiler : public testing::Test {
 protected:
  void SetUp() override {
    try {
      nvrtc_.emplace();
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }

  // Compiles the kernels for the smallest calls and for large ones.
  void expect_compiles(const CaseBuilder& built, const Target& target) {
    for (const Plan& plan : plans_for(built, target, 4096)) {
      for (const Routine& routine : plan.routines) {
        for (const Launch& launch : routine.launches) {
          EXPECT_LE(launch.shared_bytes, target.shared_bytes) << launch.name;
          const bool sampled =
              &routine == &plan.routines.front() || &routine == &plan.routines.back();
          if (!sampled || !compiled_.insert(launch.source).second) continue;
          EXPECT_FALSE(nvrtc_->compile(launch.source, target.architecture).cubin.empty());
        }
      }
    }
  }

  std::optional<Nvrtc> nvrtc_;
  std::set<std::string> compiled_;
};

TEST_F(Compiler, TakesEveryCaseForHopper) {
  for (const GraphCase& source : graph_cases()) {
    SCOPED_TRACE(source.name);
    at_place(source.name, [&] { expect_compiles(source.build(), kH100); });
  }
}

TEST_F(Compiler, TakesTheLoopsThatMeasurePeaks) {
  for (const Target& target : {kT4, kA100, kH100}) {
    std::vector<PeakLoop> loops{write_reading_loop(target)};
    for (const Arithmetic kind : kArithmetics) loops.push_back(write_arithmetic_loop(target, kind));
    for (const PeakLoop& loop : loops)
      EXPECT_FALSE(nvrtc_->compile(loop.launch.source, target.architecture).cubin.empty());
  }
}

TEST_F(Compiler, TakesEachKindOfKernelForOlderGpus) {
  for (const Target& target : {kT4, kA100, kL4}) {
    for (const char* name : {"leaves_into_network", "separate_odd_products", "gru_ragged"}) {
      SCOPED_TRACE(fmt::format("{} for sm_{}", name, target.architecture));
      expect_compiles(build_case(name), target);
    }
  }
}

TEST_F(Compiler, TakesTheTensorCoresOfEachGpu) {
  using enum compress::Precision;
  for (const auto& [target, precision] : {std::pair{kT4, Fp16},
                                          {kT4, Int8},
                                          {kA100, Bf16},
                                          {kL4, Int8},
                                          {kH100, Fp16},
                                          {kH100, Bf16}}) {
    for (const char* name : {"odd_tower", "gru_ragged", "pooled_encoder"}) {
      SCOPED_TRACE(fmt::format("{} for sm_{}", name, target.architecture));
      expect_compiles(test::lowered_case(test::find_case(graph_cases(), name), precision).build(),
                      target);
    }
  }
}

TEST_F(Compiler, TakesEachKindOfKernelForBlackwell) {
  try {
    nvrtc_->check_architecture(kRtx5090.architecture);
  } catch (const Error& error) {
    GTEST_SKIP() << error.what();
  }
  for (const Target& target : {kB200, kRtx5090}) {
    SCOPED_TRACE(target.architecture);
    for (const char* name : {"credit_tower", "gru_in_a_cluster"})
      expect_compiles(build_case(name), target);
    expect_compiles(in_half("pooled_encoder"), target);
  }
}

TEST_F(Compiler, TakesAWideRecurrentLayerAsALoopWhereThereAreNoClusters) {
  const CaseBuilder built = in_half("lstm_beyond_registers");
  EXPECT_FALSE(plans_for(built, kL4, 1).at(0).routines.at(0).loops.empty());
  EXPECT_TRUE(plans_for(built, kH100, 1).at(0).routines.at(0).loops.empty());
  expect_compiles(built, kL4);
}

TEST_F(Compiler, TakesAResidentKernel) {
  CaseBuilder built = build_case("deep_and_cross");
  const Planner planner(split_into_segments(built.graph).at(0), kH100);
  EXPECT_FALSE(
      nvrtc_->compile(planner.resident_routine()->launches.at(0).source, 90).cubin.empty());
}

TEST_F(Compiler, TakesATickAsAResidentKernelThatPollsOnlyTheTick) {
  for (const Target& target : {kT4, kH100}) {
    Graph late = split_for_ticks(test::SequenceModel(2, true, 200).graph(), {.carried = true}).late;
    separate_outputs(late);
    const Planner planner(split_into_segments(late).at(0), target);
    const Routine routine = planner.resident_routine().value();
    EXPECT_EQ(routine.cluster_size > 1, target.largest_cluster() > 1);
    EXPECT_EQ(lay_out_mailbox(planner.segment())->polled_words, test::SequenceModel::kFeatures + 1);
    EXPECT_FALSE(nvrtc_->compile(routine.launches.at(0).source, target.architecture).cubin.empty());
  }
}

TEST_F(Compiler, TakesTablesThatTheGpuHoldsInPart) {
  CaseBuilder built = build_case("unread_faults");
  budget_tables(built.graph, 100);
  EXPECT_EQ(plans_for(built, kH100, 1)[0].routines[0].launches[1].name, "cached_gather_step");
  expect_compiles(built, kT4);
}

TEST_F(Compiler, TakesTensorsOfBillionsOfElements) {
  CaseBuilder c;
  const ValueId table = c.graph.add_input("table", {DType::F32, {int64_t{1} << 29, 8}});
  c.output(c.dense(add_gather(c.graph, table, c.input(DType::I64, {}), 0), 4));
  EXPECT_TRUE(
      std::ranges::any_of(plans_for(c, kH100, 1)[0].routines[0].launches, [](const Launch& launch) {
        return launch.source.starts_with("using Index = unsigned long long");
      }));
  expect_compiles(c, kH100);
}

TEST(Plan, MakesASmallNetworkOneKernel) {
  for (const char* name :
       {"credit_tower", "odd_tower", "normed_tower", "deep_and_cross", "forest_float32"}) {
    for (const Target& target : {kT4, kH100}) {
      const std::vector<Plan> plans = plans_for(build_case(name), target, 64);
      for (const Routine& routine : plans.at(0).routines)
        EXPECT_EQ(routine.launches.size(), 1) << name << " on sm_" << target.architecture
                                              << ", bucket " << &routine - plans[0].routines.data();
    }
  }
}

TEST(Plan, RoundsAProductsInputAsItIsStored) {
  const std::vector<StepInfo> steps =
      plans_for(in_half("long_encoder"), kH100, 8).at(0).routines.back().steps;
  const auto first_norm = std::ranges::find(steps, "layer_norm", &StepInfo::kernel);
  ASSERT_TRUE(std::any_of(first_norm, steps.end(),
                          [](const StepInfo& step) { return step.kernel.ends_with("float16"); }));
  for (const StepInfo& step : std::span(first_norm, steps.end()))
    EXPECT_EQ(step.output.dtype, DType::F32) << step.kernel;
}

TEST(Plan, StoresNoWindowsOfAConvolutionOnOneGrid) {
  CaseBuilder built = build_case("windows_on_a_grid");
  const Segment segment = split_into_segments(built.graph).at(0);
  const Schedule schedule(segment, Schedule::Form::StepByStep);
  int products = 0;
  for (const Node* step : schedule.steps()) {
    if (step->op != "IntegerLinear") continue;
    ++products;
    ASSERT_NE(schedule.inlined(step->inputs[0]), nullptr);
    EXPECT_EQ(schedule.inlined(step->inputs[0])->op, "Unfold");
  }
  EXPECT_EQ(products, 4);
}

TEST(Segments, RoundAProductsFactorsUnlessAFormulaHasEnlargedThem) {
  const auto is_rounded = [](double scale) {
    const GraphCase source{
        "scaled", [=](CaseBuilder& c) {
          const ValueId layer = c.dense(c.input(DType::F32, {9, 8}), 16);
          const ValueId rows =
              add_gather(c.graph, c.weights({500, 16}), c.input(DType::I64, {9}, 9), 0);
          const ValueId factor = add_map(c.graph, rows, [=](Expr x) { return abs(x) * scale; });
          c.output(add_matmul(c.graph, factor, add_transpose(c.graph, layer, {0, 2, 1})));
        }};
    CaseBuilder built = test::lowered_case(source, compress::Precision::Fp16).build();
    const Graph graph = split_into_segments(built.graph).at(0).graph;
    return product_type_of(*std::ranges::find(graph.nodes, "MatMul", &Node::op)).has_value();
  };
  EXPECT_TRUE(is_rounded(2));
  EXPECT_FALSE(is_rounded(1e6));
}

TEST(Plan, GivesOneTextsAttentionToManyBlocksThoughItsTokensArePacked) {
  const Routine routine = plans_for(in_half("long_encoder"), kH100, 1).at(0).routines.back();
  EXPECT_GT(std::ranges::count(routine.launches, "attention_by_teams_step", &Launch::name), 0);
}

TEST(Plan, RunsStackedRecurrentLayersInOneKernel) {
  for (const auto& [name, layers] : {std::pair{"gru_stack", 2}, {"lstm_stack", 3}}) {
    const Routine routine = plans_for(in_half(name), kH100, 1).at(0).routines.at(0);
    EXPECT_TRUE(std::ranges::any_of(routine.launches, [&](const Launch& launch) {
      return launch.name.starts_with("recurrent") && launch.steps.size() == layers;
    })) << name;
  }
}

TEST(Plan, ComputesAFormulaOfASumAsTheSumIsStored) {
  const Routine routine =
      plans_for(build_case("standardised_over_time"), kH100, 1).at(0).routines.back();
  EXPECT_EQ(std::ranges::count(routine.steps, "reduce", &StepInfo::kernel), 2);
  EXPECT_EQ(std::ranges::count(routine.steps, "elements", &StepInfo::kernel), 0);
}

TEST(Plan, KeepsNoKernelResidentThatALaunchWouldBeat) {
  CaseBuilder c;
  const ValueId wide = c.dense(c.input(DType::F32, {64}), 2000);
  c.output(c.dense(add_map(c.graph, wide, [](Expr sum) { return relu(sum); }), 2000));
  canonicalize(c.graph);
  EXPECT_FALSE(Planner(split_into_segments(c.graph).at(0), kH100).resident_routine());
}

TEST(Plan, BoundsAChunkWhateverTheBatch) {
  const Plan plan = plans_for(build_case("lstm_in_registers"), kH100, int64_t{1} << 32).at(0);
  EXPECT_TRUE(plan.chunks_are_full);
  EXPECT_LE(plan.arena_bytes, 1 << 30);
}

TEST(Segments, LeaveOnlyStringsAndWhatFollowsThemToTheHost) {
  std::string outline;
  CaseBuilder built = build_case("strings_at_both_ends");
  for (const Segment& segment : split_into_segments(built.graph)) {
    outline += segment.on_gpu ? "gpu:" : "host:";
    for (const Node& node : segment.graph.nodes) outline += " " + node.op;
    outline += '\n';
  }
  EXPECT_EQ(outline,
            "host: Lookup\n"
            "gpu: Gather Concat Linear Linear Softmax ArgReduce\n"
            "host: Gather Lookup\n"
            "gpu: Map Linear\n");
}

TEST(Segments, OnTheHostSliceAndTransposeAsTheirOperatorsDo) {
  Segment segment;
  Graph& graph = segment.graph;
  const ValueId x = graph.add_input("x", {DType::I32, {2, 3}});
  const ValueId sliced = add_slice(graph, x, 1, 1, 2);
  const ValueId turned = add_transpose(graph, sliced, {1, 0});

  std::array<int32_t, 6> input{1, 2, 3, 4, 5, 6};
  std::array<int32_t, 4> between{};
  std::array<int32_t, 4> result{};
  std::vector<void*> values(graph.values.size());
  values[x] = input.data();
  values[sliced] = between.data();
  values[turned] = result.data();
  std::array<int64_t, 1> symbols{1};
  ThreadPool threads(1);
  make_host_stage(std::move(segment))->make_context()->run({symbols, values, {}, threads});
  EXPECT_EQ(result, (std::array{2, 5, 3, 6}));
}

TEST(KernelCache, CompilesOnceAndMendsWhatIsDamaged) {
  const test::ScratchFolder folder;
  const std::string code("code\0more", 9);
  int compilations = 0;
  const auto get = [&](const std::string& where, const std::string& text) {
    EXPECT_EQ(KernelCache(where).get(text, [&] { return ++compilations, code + text; }),
              code + text);
    return std::exchange(compilations, 0);
  };
  const std::string cache = folder.path("new/cache");
  EXPECT_EQ(get(cache, "first"), 1);
  EXPECT_EQ(get(cache, "first"), 0);

  const std::filesystem::path entry = *std::filesystem::directory_iterator(cache);
  std::ofstream(entry, std::ios::in).seekp(-2, std::ios::end).put('?');
  EXPECT_EQ(get(cache, "first"), 1);
  std::filesystem::resize_file(entry, 5);
  EXPECT_EQ(get(cache, "first"), 1);
  EXPECT_EQ(get(cache, "second"), 1);
  EXPECT_EQ(get(cache, "first"), 0);

  for (const std::string& unwritable : {(entry / "below a file").string(), std::string()}) {
    EXPECT_EQ(get(unwritable, "first"), 1);
    EXPECT_EQ(get(unwritable, "first"), 1);
  }
}

}  // namespace
}  // namespace tael::cuda
