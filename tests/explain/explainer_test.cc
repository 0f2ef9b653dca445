#include "explain/explainer.h"

#include <bit>
#include <cmath>
#include <functional>

#include <gtest/gtest.h>

#include "backends/reference/reference_backend.h"
#include "conformance/allocation_count.h"
#include "ops/forest.h"
#include "ops/map.h"
#include "support/errors.h"
#include "support/forest_recipe.h"

namespace tael {
namespace {

using Row = std::span<const double>;
using Worth = std::function<double(unsigned coalition)>;

// Shapley's definition, followed by the worth of no one.
std::vector<double> shapley_values(int players, const Worth& worth) {
  std::vector<double> worths(1U << players);
  for (unsigned set = 0; set < worths.size(); ++set) worths[set] = worth(set);
  std::vector<double> values(players);
  for (unsigned set = 0; set < worths.size(); ++set) {
    const int size = std::popcount(set);
    for (int player = 0; player < players; ++player) {
      if ((set >> player & 1) != 0) continue;
      values[player] += std::tgamma(size + 1) * std::tgamma(players - size) /
                        std::tgamma(players + 1) * (worths[set | 1U << player] - worths[set]);
    }
  }
  values.push_back(worths[0]);
  return values;
}

// Features outside the coalition follow `other`, or with none the covers.
double expected_leaf(const Forest& forest, int32_t index, int part, unsigned coalition, Row x,
                     Row other) {
  const TreeNode& node = forest.nodes[index];
  if (node.kind == NodeKind::Leaf) return forest.leaf_values[node.first * forest.leaf_width + part];
  const auto below = [&](int32_t child) {
    return expected_leaf(forest, child, part, coalition, x, other);
  };
  const Row followed = (coalition >> node.feature & 1) != 0 ? x : other;
  if (!followed.empty())
    return below(goes_left(forest, node, followed[node.feature]) ? node.left : node.right);
  const double cover = forest.nodes[node.left].cover + forest.nodes[node.right].cover;
  const double share = cover > 0 ? forest.nodes[node.left].cover / cover : 0.5;
  return share * below(node.left) + (1 - share) * below(node.right);
}

double worth_of(const Forest& forest, int output, unsigned coalition, Row x, Row group) {
  const size_t rows = std::max<size_t>(group.size() / x.size(), 1);
  double sum = 0;
  for (size_t row = 0; row < rows; ++row) {
    const Row other = group.empty() ? group : group.subspan(row * x.size(), x.size());
    for (const Tree& tree : forest.trees) {
      const int part = output - tree.output;
      if (part >= 0 && part < forest.leaf_width)
        sum += expected_leaf(forest, tree.root, part, coalition, x, other);
    }
  }
  return forest.initial[output] + sum / rows;
}

Graph graph_of(const Forest& forest, FunctionRef<Expr(Expr)> link) {
  Graph graph;
  const ValueId x =
      graph.add_input("x", {DType::F64, {Dim::symbol(kBatchSymbol), forest.feature_count}});
  const ValueId sums = add_forest(graph, x, std::make_shared<const Forest>(forest));
  graph.outputs.push_back({"y", add_map(graph, sums, link)});
  return graph;
}

Forest tame_forest(const ForestRecipe& recipe) {
  Forest forest = grow_forest(recipe, DType::F64, 3);
  for (double& value : forest.leaf_values) value = std::sin(value * 1e3);
  for (double& value : forest.initial) value = std::sin(value);
  return forest;
}

TensorView rows_of(const std::vector<double>& values, const Forest& forest) {
  return TensorView::of(values.data(),
                        {std::ssize(values) / forest.feature_count, forest.feature_count});
}

ExplainRunner make_runner(const Graph& graph, const ExplainOptions& options) {
  return ExplainRunner(
      std::make_shared<const Explainer>(graph, *make_reference_backend(), options));
}

void expect_definition(const ForestRecipe& recipe, int group_rows) {
  SCOPED_TRACE(recipe.name);
  const Forest forest = tame_forest(recipe);
  const Graph graph = graph_of(forest, [](Expr sum) { return -sum / 2.0 + 3.0; });
  const std::vector<double> group = awkward_rows<double>(forest, group_rows, 1);
  const std::vector<double> rows = awkward_rows<double>(forest, 3, 2);
  const TensorView reference = rows_of(group, forest);
  const TensorView input = rows_of(rows, forest);

  std::vector<double> expected;
  for (int row = 0; row < input.shape[0]; ++row) {
    const Row x = Row(rows).subspan(row * forest.feature_count, forest.feature_count);
    for (int output = 0; output < forest.output_count(); ++output) {
      const std::vector<double> values = shapley_values(forest.feature_count, [&](unsigned set) {
        return 3 - worth_of(forest, output, set, x, group) / 2;
      });
      expected.insert(expected.end(), values.begin(), values.end());
    }
  }
  for (const int64_t table_bytes : {0, 20'000, 1 << 30}) {
    ExplainRunner runner = make_runner(
        graph, {.reference = {&reference, group_rows > 0 ? 1U : 0U}, .table_bytes = table_bytes});
    auto next = expected.begin();
    const int64_t allocations = test::allocation_count();
    for (int row = 0; row < input.shape[0]; ++row) {
      for (const double value : runner.explain({&input, 1}, row))
        ASSERT_NEAR(value, *next++, 1e-12) << table_bytes << " bytes of tables, row " << row;
    }
    EXPECT_EQ(test::allocation_count(), allocations);
    EXPECT_TRUE(next == expected.end());
  }
}

const std::vector<ForestRecipe> kRecipes = {
    {.name = "bushy", .trees = 12, .features = 6},
    {.name = "stumps", .trees = 30, .most_leaves = 2, .features = 5, .thresholds = 2},
    {.name = "chains", .trees = 2, .most_leaves = 70, .chain = 0.9, .features = 10},
    {.name = "categories", .trees = 8, .features = 5, .categories = 9, .zero_band = 0.1},
    {.name = "classes", .trees = 9, .features = 4, .outputs = 3},
    {.name = "wide leaves", .trees = 5, .features = 4, .outputs = 3, .leaf_width = 3},
};

TEST(TreeShap, ByCoverIsShapleysDefinition) {
  for (const ForestRecipe& recipe : kRecipes) expect_definition(recipe, 0);
}

TEST(TreeShap, AgainstAGroupIsShapleysDefinition) {
  for (const ForestRecipe& recipe : kRecipes) {
    for (const int rows : {1, 64, 70}) expect_definition(recipe, rows);
  }
}

// Rounding must not make a reason of a field in which the applicant is like everyone else.
TEST(Explainer, GivesExactlyZeroToAFieldThatEqualsTheGroups) {
  const Forest forest = tame_forest(kRecipes[0]);
  std::vector<double> rows = awkward_rows<double>(forest, 31, 1);
  for (size_t i = 2; i < rows.size(); i += forest.feature_count) rows[i] = 0.25;
  const TensorView all = rows_of(rows, forest);
  for (const Graph& graph : {graph_of(forest, [](Expr sum) { return sum * 2.0; }),
                             graph_of(forest, [](Expr sum) { return sigmoid(sum); })}) {
    for (const int64_t table_bytes : {0, 1 << 30}) {
      ExplainRunner runner =
          make_runner(graph, {.reference = {&all, 1}, .table_bytes = table_bytes});
      const Row values = runner.explain({&all, 1}, 7);
      EXPECT_EQ(values[2], 0);
      EXPECT_NE(values[1], 0);
    }
  }
}

TEST(Explainer, SamplesWhatIsNotASumOfTreesAndConverges) {
  const Forest forest = tame_forest(kRecipes[0]);
  const Graph graph = graph_of(forest, [](Expr sum) { return sigmoid(sum); });
  EXPECT_TRUE(test::fails_with("needs a reference group", [&] { make_runner(graph, {}); }));

  const std::vector<double> group = awkward_rows<double>(forest, 3, 1);
  const std::vector<double> x = awkward_rows<double>(forest, 1, 2);
  const TensorView reference = rows_of(group, forest);
  const TensorView input = rows_of(x, forest);
  const Worth worth = [&](unsigned set) {
    double sum = 0;
    for (size_t row = 0; row < 3; ++row)
      sum += 1 / (1 + std::exp(-worth_of(forest, 0, set, x, Row(group).subspan(row * 6, 6))));
    return sum / 3;
  };
  const std::vector<double> expected = shapley_values(6, worth);
  for (const int32_t samples : {1, 5, 20'000}) {
    ExplainRunner runner = make_runner(graph, {.reference = {&reference, 1}, .samples = samples});
    ASSERT_EQ(runner.explainer().method(), ExplainMethod::Sampled);
    const Row values = runner.explain({&input, 1});
    double sum = 0;
    for (size_t i = 0; i < values.size(); ++i) {
      sum += values[i];
      // A credit lies within 1 of 0, so this is two standard errors at the very worst.
      EXPECT_NEAR(values[i], expected[i], 2 / std::sqrt(samples / 2.0));
    }
    EXPECT_NEAR(sum, worth(~0U), 1e-12);
  }
}

TEST(Explainer, RefusesRowsThatAreNotThere) {
  const Forest forest = tame_forest(kRecipes[0]);
  const Graph graph = graph_of(forest, [](Expr sum) { return -sum; });
  const std::vector<double> x(12);
  const TensorView two = rows_of(x, forest);
  const TensorView narrow = TensorView::of(x.data(), {4, 3});
  const TensorView none = TensorView::of(x.data(), {0, 6});
  ExplainRunner runner = make_runner(graph, {});
  EXPECT_TRUE(test::fails_with("no row 2", [&] { runner.explain({&two, 1}, 2); }));
  EXPECT_TRUE(test::fails_with("is [4, 3]", [&] { runner.explain({&narrow, 1}); }));
  EXPECT_TRUE(test::fails_with("no rows", [&] { make_runner(graph, {.reference = {&none, 1}}); }));
}

}  // namespace
}  // namespace tael
