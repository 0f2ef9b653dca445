#include <algorithm>
#include <cmath>

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "base/strings.h"
#include "compiler/memory_plan.h"
#include "compiler/passes.h"
#include "compiler/row_layout.h"
#include "compiler/token_packing.h"
#include "compiler/windows.h"
#include "engine/runner.h"
#include "ops/gather.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/reduce.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

CaseBuilder build(std::string_view name, bool canonical = true) {
  return std::ranges::find(graph_cases(), name, &GraphCase::name)->build(canonical);
}

std::string ops_of(const Graph& graph) {
  std::vector<std::string> names(graph.nodes.size());
  std::ranges::transform(graph.nodes, names.begin(), &Node::op);
  return join(names, " ");
}

Tensor first_output(const CaseBuilder& c) {
  std::vector<TensorView> inputs(c.samples.size());
  std::ranges::transform(c.samples, inputs.begin(), &Tensor::view);
  return Tensor::copy_of(
      Runner(std::make_shared<Engine>(c.graph, *make_reference_backend())).run(inputs).outputs[0]);
}

TEST(Passes, LeaveOneStepForEachLayerOfATower) {
  Graph graph = build("credit_tower").graph;
  EXPECT_EQ(ops_of(graph), "Linear Map Linear Map Linear Map Linear Map");
  fuse(graph);
  EXPECT_EQ(ops_of(graph), "Linear Linear Linear Linear");
}

TEST(Passes, FuseResidualsAndCrossLayers) {
  Graph graph = build("deep_and_cross").graph;
  fuse(graph);
  EXPECT_EQ(ops_of(graph), "Gather Reshape Concat Linear Linear Linear Concat Linear");
}

TEST(Passes, ChangeResultsOnlyByRounding) {
  for (const char* name :
       {"odd_tower", "normed_tower", "deep_and_cross", "short_encoder", "pooled_encoder",
        "unpackable_encoder", "residual_images", "dilated_stack", "last_of_a_stack"}) {
    const Tensor before = first_output(build(name, false));
    const Tensor after = first_output(build(name));
    const size_t width = before.shape().elements() / CaseBuilder::kRows;
    // An encoder's first row has no key at all, and a mask of -10000 rounds its scores coarsely.
    for (size_t at = width; at < before.values<float>().size(); ++at) {
      if (at / width % 5 == 4 || std::isnan(before.values<float>()[at]))
        continue;  // Infinities and failed rows.
      ASSERT_NEAR(after.values<float>()[at], before.values<float>()[at], 2e-6) << name;
    }
  }
}

TEST(Passes, FoldConstantsAndDropWhatIsDeadOrRepeated) {
  CaseBuilder c;
  const ValueId x = c.input(DType::F32, {4});
  const auto product = [&](ValueId weights) {
    return add_matmul(
        c.graph, add_reshape(c.graph, add_reshape(c.graph, x, {c.batch(), 2, 2}), {c.batch(), 4}),
        weights);
  };
  const ValueId weights = add_transpose(c.graph, c.weights({3, 4}), {1, 0});
  c.dense(x, 9);
  c.output(add_concat(c.graph, {product(weights), product(weights)}, 1));
  canonicalize(c.graph);
  EXPECT_EQ(ops_of(c.graph), "Linear Concat");
  EXPECT_EQ(std::ranges::count_if(c.graph.values,
                                  [](const Value& value) { return value.constant.has_value(); }),
            2);
}

TEST(Passes, FoldOnlyWhatScalesAndShiftsColumns) {
  const auto ops_after = [](const Shape& shape, Expr (*formula)(Expr, Expr),
                            bool also_output = false) {
    CaseBuilder c;
    const ValueId product = c.dense(c.input(DType::F32, {3, 4}), 3);
    c.output(
        add_map(c.graph, product, c.weights(shape), [&](Expr x, Expr k) { return formula(x, k); }));
    if (also_output) c.output(product);
    canonicalize(c.graph);
    return ops_of(c.graph);
  };
  EXPECT_EQ(ops_after({1, 3}, [](Expr x, Expr k) { return (k - x) / k; }), "Linear");
  EXPECT_EQ(ops_after({3, 1}, [](Expr x, Expr k) { return x * k; }), "Linear Map");
  EXPECT_EQ(ops_after({3}, [](Expr x, Expr k) { return k / x; }), "Linear Map");
  EXPECT_EQ(ops_after({3}, [](Expr x, Expr k) { return x * x + k; }), "Linear Map");
  EXPECT_EQ(ops_after({3}, [](Expr x, Expr k) { return x * k; }, true), "Linear Map");
}

TEST(Passes, RecogniseAttentionAndRunTheLastLayerOnTheTokenThatIsRead) {
  const Graph graph = build("short_encoder").graph;
  ASSERT_EQ(ops_of(graph).find("Transpose"), std::string::npos);
  const Node& attention = *std::ranges::find(graph.nodes, "Attention", &Node::op);
  EXPECT_EQ(graph.describe(graph.type(attention.outputs[0])), "float32 [batch, 1, 30]");
}

TEST(Passes, PackTokensOnlyWhereNothingReadsThePadding) {
  const auto packed_products = [](std::string_view name) {
    Graph graph = build(name).graph;
    const auto tokens = pack_tokens(graph);
    return std::ranges::count_if(graph.nodes, [&](const Node& node) {
      return node.op == "Linear" && tokens &&
             graph.type(node.outputs[0]).dims[0].mentions(tokens->index);
    });
  };
  EXPECT_EQ(packed_products("long_encoder"), 2);
  EXPECT_EQ(packed_products("pooled_encoder"), 6);
  EXPECT_EQ(packed_products("unpackable_encoder"), 2);  // The keys and the values.
}

TEST(Passes, KeepTheModelsValuesAtMaskedTokens) {
  const Tensor written = first_output(build("long_encoder", false));
  const CaseBuilder c = build("long_encoder");
  const Tensor tokens = first_output(c);
  // The first row has no token at all, and adds its mask to every score.
  for (size_t at = 70 * 16; at < tokens.values<float>().size(); ++at)
    ASSERT_NEAR(tokens.values<float>()[at], written.values<float>()[at], 1e-4) << at;
}

TEST(Passes, PackWeightsThatMultiplyColumnsFromTheLeft) {
  CaseBuilder c;
  c.output(add_matmul(c.graph, c.weights({5, 70}), c.input(DType::F32, {70, 1})));
  const Tensor before = first_output(c);
  canonicalize(c.graph);
  EXPECT_EQ(ops_of(c.graph), "Reshape Linear Reshape");
  EXPECT_EQ(first_output(c).shape(), before.shape());
  EXPECT_TRUE(first_output(c).buffer().text() == before.buffer().text());
}

TEST(Passes, LeaveOneTransposeInAResidualNetwork) {
  Graph graph = build("residual_images").graph;
  fuse(graph);
  merge_windows(graph, [](const Node&, const Node&) { return true; });
  EXPECT_EQ(ops_of(graph),
            "Transpose Linear Pool Linear Linear Linear Concat Linear Linear Reduce Reduce Reshape "
            "Linear");
}

TEST(Passes, PutPaddingAndSlicesIntoWindows) {
  EXPECT_EQ(ops_of(build("dilated_stack").graph),
            "Unfold Linear Map Unfold Linear Map Unfold Linear");
}

TEST(Passes, ComputeOnlyThePositionsThatTheLastOneDependsOn) {
  const Graph graph = build("last_of_a_stack").graph;
  std::vector<int64_t> positions;
  for (const Node& node : graph.nodes) {
    if (node.op == "Unfold") positions.push_back(graph.type(node.outputs[0]).dims[1].constant());
  }
  EXPECT_EQ(positions, (std::vector<int64_t>{12, 6, 3, 1}));
}

TEST(Passes, MergeWindowsWithoutChangingABit) {
  for (const char* name : {"residual_images", "int8_dilated_stack"}) {
    CaseBuilder c = build(name);
    const Tensor before = first_output(c);
    merge_windows(c.graph, [](const Node&, const Node&) { return true; });
    EXPECT_EQ(ops_of(c.graph).find("Unfold"), std::string::npos);
    EXPECT_TRUE(first_output(c).buffer().text() == before.buffer().text()) << name;
  }
}

TEST(RowLayout, IsFoundForEveryCaseThatKeepsRowsApart) {
  for (const GraphCase& source : graph_cases()) {
    const bool apart = source.name != "mixed_rows" && source.name != "fixed_shapes";
    EXPECT_EQ(find_row_layout(source.build().graph).has_value(), apart) << source.name;
  }
}

TEST(RowLayout, IsNotFoundWhereRowsMeet) {
  const Dim batch = CaseBuilder::batch();
  const std::function<ValueId(CaseBuilder&, ValueId)> mixers[] = {
      [&](CaseBuilder& c, ValueId x) { return add_slice(c.graph, x, 0, batch - 1, batch, -1); },
      [&](CaseBuilder& c, ValueId x) {
        return add_transpose(c.graph, add_reshape(c.graph, x, {3, batch}), {1, 0});
      },
      [&](CaseBuilder& c, ValueId x) {
        return add_reshape(c.graph, add_transpose(c.graph, x, {1, 0}), {batch, 3});
      },
      [&](CaseBuilder& c, ValueId x) {
        return add_reduce(c.graph, add_matmul(c.graph, x, add_transpose(c.graph, x, {1, 0})),
                          Reduction::Sum, 1);
      },
      [&](CaseBuilder& c, ValueId x) { return add_gather(c.graph, x, c.input(DType::I64, {}), 0); },
      [&](CaseBuilder& c, ValueId x) {
        return add_concat(c.graph, {x, add_slice(c.graph, c.weights({99, 1}), 0, 0, batch)}, 1);
      },
      [&](CaseBuilder& c, ValueId x) {
        const ValueId count =
            add_reduce(c.graph, add_expand(c.graph, c.weights({1}), {batch}), Reduction::Sum, 0);
        return add_map(c.graph, x, count, [](Expr a, Expr b) { return a / b; });
      },
  };
  for (const auto& mix : mixers) {
    CaseBuilder c;
    c.output(mix(c, c.input(DType::F32, {3})));
    EXPECT_FALSE(find_row_layout(c.graph)) << ops_of(c.graph);
    EXPECT_NE(why_rows_are_not_alone(c.graph), "") << ops_of(c.graph);
  }
}

TEST(MemoryPlan, NeverOverwritesWhatIsStillToBeRead) {
  for (const GraphCase& source : graph_cases()) {
    CaseBuilder c = source.build();
    separate_outputs(c.graph);
    const MemoryPlan plan = plan_memory(c.graph, c.symbols, 16);
    std::vector<int> writer(plan.arena_bytes / 16, -1);  // Which node last wrote each piece.
    std::vector<int> origin(c.graph.values.size());
    const auto pieces = [&](ValueId id) {
      const TensorType& type = c.graph.type(id);
      if (plan.places[id].region != Place::Region::Arena) return std::span<int>();
      return std::span(writer).subspan(
          plan.places[id].index / 16,
          (byte_size(type.dtype, evaluate(type.dims, c.symbols)) + 15) / 16);
    };
    for (int index = 0; index < std::ssize(c.graph.nodes); ++index) {
      const Node& node = c.graph.nodes[index];
      for (const ValueId output : node.outputs) {
        origin[output] = node.op == "Reshape" ? origin[node.inputs[0]] : index;
        if (node.op != "Reshape") std::ranges::fill(pieces(output), index);
      }
      for (const ValueId input : node.inputs)
        ASSERT_EQ(std::ranges::count(pieces(input), origin[input]), pieces(input).size())
            << source.name;
    }
  }
}

TEST(MemoryPlan, ReusesSpace) {
  const CaseBuilder chain = build("long_chain");
  const MemoryPlan plan = plan_memory(chain.graph, std::array<int64_t, 1>{16});
  EXPECT_EQ(plan.unshared_bytes, 29 * 16 * 21 * 4);
  EXPECT_EQ(plan.arena_bytes, 2 * 16 * 21 * 4);
}

}  // namespace
}  // namespace tael::test
