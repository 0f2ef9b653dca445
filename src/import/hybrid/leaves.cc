#include "import/hybrid/leaves.h"

#include <algorithm>
#include <numeric>

#include "ops/forest.h"
#include "ops/gather.h"
#include "ops/map.h"

namespace tael::hybrid {
namespace {

constexpr int64_t kMaxStridedIds = 1 << 24;

// Indexes into Forest::leaves, in the order of the leaves' numbers.
std::vector<int32_t> leaves_of_tree(const Forest& forest, size_t tree) {
  std::vector<int32_t> leaves;
  for (int32_t i = forest.trees[tree].root; i < forest.end_of_tree(tree); ++i) {
    if (forest.nodes[i].kind == NodeKind::Leaf) leaves.push_back(forest.nodes[i].first);
  }
  std::ranges::sort(leaves, {}, [&](int32_t leaf) { return forest.leaves[leaf].number; });
  return leaves;
}

}  // namespace

LeafIds add_leaf_ids(Graph& graph, ValueId features, const Forest& forest,
                     std::optional<int32_t> stride) {
  const int64_t trees = std::ssize(forest.trees);
  check_model(!stride || (*stride > 0 && *stride * trees <= kMaxStridedIds),
              "leaf_stride must be at least 1, and give at most {} ids", kMaxStridedIds);
  auto renumbered = std::make_shared<Forest>(forest);
  LeafIds result;
  for (int64_t tree = 0; tree < trees; ++tree) {
    const auto first = static_cast<int32_t>(result.tree_of_each.size());
    const std::vector<int32_t> leaves = leaves_of_tree(forest, tree);
    for (int32_t rank = 0; rank < std::ssize(leaves); ++rank) {
      const int32_t number = forest.leaves[leaves[rank]].number;
      check_model(!stride || (number >= 0 && number < *stride),
                  "tree {} has a leaf numbered {}, so leaf_stride must be larger", tree, number);
      renumbered->leaves[leaves[rank]].number = first + (stride ? number : rank);
    }
    result.tree_of_each.resize(first + (stride ? *stride : std::ssize(leaves)), tree);
  }
  result.ids = add_forest_leaves(graph, features, std::move(renumbered));
  return result;
}

ValueId add_one_hot(Graph& graph, const LeafIds& leaves) {
  const Shape shape{std::ssize(leaves.tree_of_each)};
  std::vector<int32_t> every_id(leaves.tree_of_each.size());
  std::iota(every_id.begin(), every_id.end(), 0);
  const ValueId reached =
      add_gather(graph, leaves.ids, graph.add_constant(Tensor::of(shape, leaves.tree_of_each)), 1);
  return add_map(graph, reached, graph.add_constant(Tensor::of(shape, every_id)),
                 [](Expr a, Expr b) { return cast(equal(a, b), DType::F32); });
}

}  // namespace tael::hybrid
