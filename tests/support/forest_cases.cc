// Forests of every kind, on rows that sit on their splits.

#include "ops/forest.h"
#include "ops/map.h"
#include "ops/normalize.h"
#include "support/forest_recipe.h"
#include "support/graph_case.h"

namespace tael::test {
namespace {

struct ForestCase {
  DType input;
  DType sum;
  ForestRecipe recipe;
};

constexpr DType kF32 = DType::F32;
constexpr DType kF64 = DType::F64;

const ForestCase kForests[] = {
    {kF32, kF32, {.name = "float32", .trees = 300, .most_leaves = 64, .features = 23}},
    {kF64, kF64, {.name = "float64", .most_leaves = 255, .features = 128, .zero_band = 1e-35F}},
    {kF32, kF64, {.name = "float64_on_float32_rows", .zero_band = 1e-35F}},
    {kF32, kF32, {.name = "no_trees", .trees = 0, .outputs = 2}},
    {kF32, kF32, {.name = "single_leaves", .most_leaves = 1}},
    {kF32, kF64, {.name = "chains", .trees = 10, .most_leaves = 400, .chain = 1, .features = 300}},
    {kF64, kF64, {.name = "many_features", .features = 2500}},
    {kF32, kF32, {.name = "exact_categories", .categories = 9}},
    {kF64,
     kF64,
     {.name = "truncated_categories", .categories = 3000, .rule = CategoryRule::Truncate}},
    {kF32,
     kF32,
     {.name = "non_negative_categories",
      .categories = 9,
      .rule = CategoryRule::TruncateNonNegative}},
    {kF32, kF32, {.name = "classes", .trees = 200, .outputs = 5}},
    {kF32, kF64, {.name = "vector_leaves", .outputs = 9, .leaf_width = 7}},
    {kF64,
     kF64,
     {.name = "linear_leaves", .trees = 12, .outputs = 3, .linear = true, .zero_band = 0.1}},
    {kF32, kF32, {.name = "float32_linear_leaves", .trees = 12, .linear = true}},
    {kF32,
     kF32,
     {.name = "least", .trees = 8, .outputs = 12, .leaf_width = 2, .aggregate = Aggregate::Min}},
    {kF64, kF64, {.name = "greatest", .outputs = 3, .aggregate = Aggregate::Max}},
};

void describe_forest(CaseBuilder& c, const ForestCase& source) {
  const auto forest = std::make_shared<Forest>(grow_forest(source.recipe, source.sum, 1));
  const Tensor rows = visit_float(source.input, [&]<class T>(T) {
    return Tensor::of<T>({CaseBuilder::kRows, forest->feature_count},
                         awkward_rows<T>(*forest, CaseBuilder::kRows, 2));
  });
  const ValueId x = c.input(rows, {forest->feature_count});
  const ValueId margin = add_forest(c.graph, x, forest);
  c.output(margin);
  c.output(forest->output_count() > 1
               ? add_softmax(c.graph, margin)
               : add_map(c.graph, margin, [](Expr m) { return sigmoid(m); }));
  c.output(add_forest_leaves(c.graph, x, forest));
}

}  // namespace

void add_forest_cases(std::vector<GraphCase>& cases) {
  for (const ForestCase& source : kForests) {
    cases.push_back({fmt::format("forest_{}", source.recipe.name),
                     [&source](CaseBuilder& c) { describe_forest(c, source); }});
  }
}

}  // namespace tael::test
