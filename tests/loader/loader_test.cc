// What the program's output does not show: covers, and that a warm call allocates nothing.

#include "loader/loader.h"

#include <algorithm>

#include <gtest/gtest.h>

#include "../conformance/allocation_count.h"
#include "backends/cpu/cpu_backend.h"
#include "engine/runner.h"
#include "ops/forest.h"
#include "support/scratch_folder.h"

namespace tael::test {
namespace {

// Each is a stump whose left leaf took 3 rows, and whose right leaf took 5.
constexpr std::string_view kXgboost = R"({"version": [3, 2, 0], "learner": {
  "learner_model_param": {"num_feature": "1", "base_score": "0"},
  "objective": {"name": "reg:squarederror"},
  "gradient_booster": {"name": "gbtree", "model": {"tree_info": [0], "trees": [{
    "tree_param": {}, "left_children": [1, -1, -1], "right_children": [2, -1, -1],
    "split_indices": [0, 0, 0], "split_conditions": [0.5, 1, 2], "default_left": [0, 0, 0],
    "sum_hessian": [8, 3, 5]}]}}}})";

constexpr std::string_view kLightgbm =
    "tree\nversion=v4\nnum_class=1\nnum_tree_per_iteration=1\nmax_feature_idx=0\nfeature_names=x\n"
    "Tree=0\nnum_leaves=2\nnum_cat=0\nsplit_feature=0\nthreshold=0.5\ndecision_type=0\n"
    "left_child=-1\nright_child=-2\nleaf_value=1 2\nleaf_count=3 5\ninternal_count=8\n"
    "end of trees\n";

// An unseen category has the CTR 1, which passes the test.
constexpr std::string_view kCatboost = R"({"features_info": {
  "categorical_features": [{"feature_index": 0, "flat_feature_index": 0}],
  "ctrs": [{"identifier": "c", "ctr_type": "Borders", "target_border_idx": 0, "borders": [0.5],
    "prior_numerator": 1, "prior_denomerator": 1, "shift": 0, "scale": 1,
    "elements": [{"combination_element": "cat_feature_value", "cat_feature_index": 0}]}]},
  "ctr_data": {"c": {"hash_stride": 3, "hash_map": ["7", 9, 0]}},
  "oblivious_trees": [{"splits": [{"split_index": 0}], "leaf_values": [1, 2],
                       "leaf_weights": [3, 5]}]})";

Graph load_text(std::string_view text) { return load_graph(ScratchFolder().write("model", text)); }

TEST(Loader, ForestsKeepTheirCovers) {
  for (const std::string_view text : {kXgboost, kLightgbm, kCatboost}) {
    const Graph graph = load_text(text);
    const Forest& forest = forest_of(*std::ranges::find(graph.nodes, kForest.name, &Node::op));
    const TreeNode& root = forest.nodes.front();
    EXPECT_EQ(root.cover, 8) << graph.format;
    EXPECT_EQ(forest.nodes[root.left].cover, 3) << graph.format;
    EXPECT_EQ(forest.nodes[root.right].cover, 5) << graph.format;
  }
}

TEST(Loader, CatboostCategoriesAllocateNothingOnceWarm) {
  Runner runner(std::make_shared<Engine>(load_text(kCatboost), *make_cpu_backend()));
  const std::string long_name(100, 'x');
  const std::string_view names[] = {"visa", long_name};
  const TensorView inputs[] = {TensorView::of(names, {2, 1})};
  runner.run(inputs);

  const int64_t before = allocation_count();
  const Results results = runner.run(inputs);
  EXPECT_EQ(allocation_count(), before);
  EXPECT_EQ(results.outputs[0].values<double>()[1], 2);
}

}  // namespace
}  // namespace tael::test
