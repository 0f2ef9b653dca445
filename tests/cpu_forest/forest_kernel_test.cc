#include "backends/cpu/forest/forest_kernel.h"

#include <cmath>
#include <cstring>

#include <gtest/gtest.h>

#include "backends/cpu/forest/row_sweep.h"
#include "engine/graph_record.h"
#include "ir/dtype.h"
#include "ops/forest.h"
#include "support/errors.h"
#include "support/forest_recipe.h"

namespace tael::cpu {
namespace {

using enum Aggregate;
using enum CategoryRule;

const ForestRecipe kRecipes[] = {
    {.name = "Plain"},
    {.name = "NoTrees", .trees = 0, .outputs = 2},
    {.name = "SingleLeaves", .most_leaves = 1},
    {.name = "Stumps", .trees = 300, .most_leaves = 2, .thresholds = 5},
    {.name = "Leaves64", .trees = 9, .most_leaves = 64},
    {.name = "Leaves65", .trees = 9, .most_leaves = 65},
    {.name = "Leaves128", .trees = 9, .most_leaves = 128},
    {.name = "Leaves129", .trees = 9, .most_leaves = 129},
    {.name = "Leaves256", .most_leaves = 256, .features = 30, .thresholds = 200},
    {.name = "Leaves257", .most_leaves = 257, .features = 30, .thresholds = 200},
    {.name = "Ragged", .chain = 0.8, .features = 50},
    {.name = "Chains", .trees = 10, .most_leaves = 600, .chain = 1, .features = 300},
    {.name = "Large", .trees = 20, .most_leaves = 3000, .chain = 0.3, .covers = false},
    {.name = "WideLevels", .trees = 5, .most_leaves = 2000, .chain = 0, .features = 400},
    {.name = "Thresholds15", .features = 1, .thresholds = 15},
    {.name = "Thresholds16", .features = 1, .thresholds = 16},
    {.name = "Thresholds255", .trees = 200, .features = 1, .thresholds = 255},
    {.name = "Thresholds256", .trees = 200, .features = 1, .thresholds = 256},
    {.name = "Thresholds510", .trees = 400, .features = 1, .thresholds = 510},
    {.name = "ThresholdsInThousands", .most_leaves = 250, .features = 3, .thresholds = 5000},
    {.name = "ThresholdsPast65535", .most_leaves = 2500, .features = 1, .thresholds = 10'000'000},
    {.name = "TwoRegistersOfCodes", .trees = 150, .features = 45},
    {.name = "FourRegistersOfCodes", .trees = 150, .features = 90},
    {.name = "EightRegistersOfCodes", .trees = 150, .features = 180},
    {.name = "EightRegistersWithCategories", .trees = 150, .features = 120, .categories = 5},
    {.name = "GatheredCodes", .trees = 150, .most_leaves = 14, .features = 900},
    {.name = "GatheredCategories", .trees = 400, .most_leaves = 60, .categories = 40},
    {.name = "ThousandsOfFeatures", .most_leaves = 100, .features = 2500},
    {.name = "NarrowZeroBand", .categories = 6, .zero_band = 1e-35F},
    {.name = "WideZeroBand", .categories = 6, .linear = true, .zero_band = 1.1},
    {.name = "InfiniteZeroBand", .categories = 6, .zero_band = INFINITY},
    {.name = "ExactCategories", .categories = 9},
    {.name = "TruncatedCategories", .categories = 9, .rule = Truncate},
    {.name = "NonNegativeCategories", .categories = 9, .rule = TruncateNonNegative},
    {.name = "ThousandsOfCategories", .features = 4, .categories = 5000, .rule = Truncate},
    {.name = "SparseCategories", .trees = 5, .most_leaves = 9, .categories = 1'000'000},
    {.name = "LargeWithCategories", .trees = 6, .most_leaves = 900, .categories = 30},
    {.name = "Classes", .trees = 200, .outputs = 5},
    {.name = "MoreOutputsThanTrees", .trees = 20, .outputs = 50},
    {.name = "PairLeaves", .outputs = 2, .leaf_width = 2},
    {.name = "OverlappingVectorLeaves", .outputs = 9, .leaf_width = 7},
    {.name = "LargeWithVectorLeaves",
     .trees = 9,
     .most_leaves = 700,
     .outputs = 3,
     .leaf_width = 3},
    {.name = "LinearLeaves", .trees = 12, .outputs = 3, .linear = true},
    {.name = "LinearSingleLeaves", .trees = 6, .most_leaves = 1, .outputs = 2, .linear = true},
    {.name = "Least", .trees = 8, .outputs = 12, .leaf_width = 2, .aggregate = Min},
    {.name = "Greatest", .trees = 80, .outputs = 40, .linear = true, .aggregate = Max},
};

// Around each size at which the kernel changes its method.
constexpr int kRowCounts[] = {0, 1, 2, 7, 13, 32, 33, 64, 65, 97, 128, 129, 200};
constexpr int kMostRows = 200;

// NaNs are made alike later, by the backend.
void expect_same_bits(const Tensor& actual, const Tensor& expected) {
  visit_number(actual.dtype(), [&]<class T>(T) {
    const std::span<const T> ours = actual.values<T>();
    const std::span<const T> theirs = expected.values<T>();
    for (size_t i = 0; i < ours.size(); ++i) {
      if (std::memcmp(&ours[i], &theirs[i], sizeof(T)) == 0) continue;
      if (std::isnan(ours[i]) && std::isnan(theirs[i])) continue;
      FAIL() << "element " << i << " is " << ours[i] << ", not " << theirs[i];
    }
  });
}

// Buffers are exactly as large as promised, for the address sanitizer, and start out as rubbish.
template <class Run>
Tensor evaluate(const Graph& graph, const Node& node, const Tensor& x, int64_t rows, Run run) {
  const Tensor input = Tensor::copy_of({x.dtype(), {rows, x.shape()[1]}, x.buffer().data()});
  const TensorType& type = graph.type(node.outputs[0]);
  Tensor output(type.dtype, {rows, type.dims[1].constant()});
  std::fill_n(output.buffer().data(), output.buffer().size(), std::byte{0x5A});
  const TensorView in = input.view();
  const MutableTensorView out = output.mutable_view();
  const auto reject = [](int, int64_t) { ADD_FAILURE() << "a forest rejects no row"; };
  run(OpCall{{&in, 1}, {&out, 1}, {&rows, 1}, kDefaultRunLength, reject});
  return output;
}

void check_node(const Graph& graph, const Node& node, const Tensor& x) {
  const Tensor expected = evaluate(graph, node, x, kMostRows, [&](const OpCall& call) {
    find_op(node.op).evaluate(node, call);
  });
  ThreadPool alone(1);
  for (const Isa isa : supported_isas()) {
    const std::unique_ptr<Kernel> kernel = make_forest_kernel(graph, node, isa);
    ASSERT_NE(kernel, nullptr);
    const Buffer scratch = Buffer::allocate(kernel->scratch_bytes());
    for (const int rows : kRowCounts) {
      SCOPED_TRACE(fmt::format("{} of {} rows by {}", node.op, rows, kernel->name()));
      std::memset(scratch.data(), rows * 37 + 200, scratch.size());
      const auto run = [&](const OpCall& call) { kernel->run({call, scratch.data(), alone}); };
      expect_same_bits(evaluate(graph, node, x, rows, run), expected);
    }
  }
}

// As an engine file would hold it.
GraphRecord packed_record(Graph graph) {
  graph.outputs = {{"margin", graph.nodes[0].outputs[0]}};
  pack_forests(graph);
  return encode_graph(graph);
}

Graph graph_of(const ForestRecipe& recipe) {
  const auto forest = std::make_shared<const Forest>(grow_forest(recipe, DType::F32, 1));
  Graph graph;
  add_forest(graph,
             graph.add_input("x", {DType::F32, {graph.symbol("batch"), forest->feature_count}}),
             forest);
  return graph;
}

Tensor rows_for(const Graph& graph) {
  const Forest& forest = forest_of(graph.nodes[0]);
  return Tensor::of({kMostRows, forest.feature_count}, awkward_rows<float>(forest, kMostRows, 2));
}

class ForestKernel : public testing::TestWithParam<ForestRecipe> {};

TEST_P(ForestKernel, GivesTheBitsOfTheOperator) {
  uint64_t seed = 0;
  for (const DType sum_type : {DType::F32, DType::F64}) {
    const auto forest = std::make_shared<const Forest>(grow_forest(GetParam(), sum_type, ++seed));
    for (const DType input_type : {DType::F32, DType::F64}) {
      SCOPED_TRACE(fmt::format("{} to {}", dtype_name(input_type), dtype_name(sum_type)));
      Graph graph;
      const ValueId input =
          graph.add_input("x", {input_type, {graph.symbol("batch"), forest->feature_count}});
      add_forest(graph, input, forest);
      if (input_type == sum_type) add_forest_leaves(graph, input, forest);
      const Tensor x = visit_float(input_type, [&]<class X>(X) {
        return Tensor::of({kMostRows, forest->feature_count},
                          awkward_rows<X>(*forest, kMostRows, ++seed));
      });
      for (const Node& node : graph.nodes) check_node(graph, node, x);
      if (input_type == sum_type) continue;
      const Graph stored = decode_graph(packed_record(graph));
      check_node(stored, stored.nodes[0], x);
    }
  }
}

// The cases above prove little unless they are run by the methods that they were chosen for.
TEST(ForestMethod, FollowsTheShape) {
  if (!forest::row_sweep_for(supported_isas().back()))
    GTEST_SKIP() << "the row sweep needs AVX-512 VBMI";
  const auto method = [](std::string_view recipe, Isa isa) {
    const Graph graph = graph_of(*std::ranges::find(kRecipes, recipe, &ForestRecipe::name));
    const std::string name = make_forest_kernel(graph, graph.nodes[0], isa)->name();
    return name.substr(0, name.find(" from"));
  };
  EXPECT_EQ(method("Plain", Isa()), "forest walk");
  EXPECT_EQ(method("Plain", {Feature::Avx2}), "forest walk, or block sweep");
  for (const char* small :
       {"Leaves128", "EightRegistersOfCodes", "GatheredCodes", "GatheredCategories"})
    EXPECT_EQ(method(small, processor_isa()), "forest row sweep, or block sweep") << small;
  EXPECT_EQ(method("Leaves256", processor_isa()), "forest row sweep and walk, or block sweep");
  EXPECT_EQ(method("Leaves257", {Feature::Avx2}), "forest walk, or block sweep and walk");
  EXPECT_EQ(method("Leaves257", processor_isa()), "forest row sweep and walk, or level sweep");
  EXPECT_EQ(method("Chains", processor_isa()),
            "forest row sweep and walk, or level sweep and walk");
  EXPECT_EQ(method("ThousandsOfFeatures", processor_isa()), "forest walk, or block sweep");
}

TEST(StoredLayout, SparesReadingTheTreesUntilTheyAreAskedFor) {
  const GraphRecord record = packed_record(graph_of({.name = ""}));
  std::fill_n(record.description.data() + record.description.size() / 2, 64, std::byte{0xFF});
  const Graph graph = decode_graph(record);
  EXPECT_NE(make_forest_kernel(graph, graph.nodes[0], default_isa()), nullptr);
  EXPECT_TRUE(test::fails_with("the engine file's forest", [&] { forest_of(graph.nodes[0]); }));
}

TEST(StoredLayout, OfAnotherVersionIsPackedAgain) {
  const GraphRecord record = packed_record(graph_of({.name = ""}));
  std::fill_n(record.packed_forests[0].data(), record.packed_forests[0].size(), std::byte{0x77});
  const Graph graph = decode_graph(record);
  check_node(graph, graph.nodes[0], rows_for(graph));
}

// A checksum does not stop a file that was written wrong. Each is refused, or is safe to run.
TEST(StoredLayout, SurvivesAnyChangedByte) {
  const Graph graph = decode_graph(packed_record(
      graph_of({.name = "", .trees = 3, .most_leaves = 4, .features = 2, .categories = 3})));
  const Node& node = graph.nodes[0];
  const Tensor x = rows_for(graph);
  const Buffer& packed = forest_outline_of(node).packed;
  ThreadPool alone(1);
  int refused = 0;
  for (std::byte& byte : std::span(packed.data(), packed.size())) {
    for (const std::byte flip : {std::byte{0x01}, std::byte{0x82}}) {
      byte ^= flip;
      try {
        for (const Isa isa : supported_isas()) {
          const std::unique_ptr<Kernel> kernel = make_forest_kernel(graph, node, isa);
          const Buffer scratch = Buffer::allocate(kernel->scratch_bytes());
          std::memset(scratch.data(), 0xEE, scratch.size());
          evaluate(graph, node, x, 129,
                   [&](const OpCall& call) { kernel->run({call, scratch.data(), alone}); });
        }
      } catch (const Error& error) {
        ASSERT_EQ(error.code(), ErrorCode::InvalidModel);
        ++refused;
      }
      byte ^= flip;
    }
  }
  EXPECT_GT(refused, 0);
}

INSTANTIATE_TEST_SUITE_P(Shapes, ForestKernel, testing::ValuesIn(kRecipes),
                         [](const auto& each) { return each.param.name; });

}  // namespace
}  // namespace tael::cpu
