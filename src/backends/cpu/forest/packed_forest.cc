#include "backends/cpu/forest/packed_forest.h"

#include <algorithm>

namespace tael::cpu::forest {

int64_t PackedForest::columns() const {
  int64_t end = std::max<int64_t>(column_count(thresholds), 1);
  for (const CategoryTable& table : categories) end = std::max(end, table.end_column());
  return end;
}

bool sums_constants(const Forest& forest) {
  return forest.aggregate == Aggregate::Sum && std::ranges::none_of(forest.leaves, &Leaf::linear);
}

std::optional<PackedForest> pack_forest(const Forest& forest, Sweeps sweeps,
                                        std::vector<NodeFacts>& facts) {
  for (size_t tree = 0; tree < forest.trees.size(); ++tree)
    if (forest.end_of_tree(tree) - forest.trees[tree].root > WalkNode::kIndexLimit)
      return std::nullopt;

  std::vector<Test> tests(forest.nodes.size());
  PackedForest packed{.thresholds = find_thresholds(forest, tests)};
  auto categories = make_category_tables(forest, column_count(packed.thresholds), tests);
  if (!categories) return std::nullopt;
  packed.categories = std::move(*categories);
  if (packed.columns() > WalkNode::kIndexLimit) return std::nullopt;

  facts.assign(forest.nodes.size(), {});
  packed.walk = make_walk_layout(forest, tests, facts);
  if (sweeps.row) packed.row = make_row_layout(packed.walk, facts, packed.columns());
  if (sweeps.block) packed.block = make_block_layout(packed.walk, facts);
  if (sums_constants(forest))
    packed.leaves = make_leaf_values({forest, packed.walk, facts}, packed.block.exits);
  return packed;
}

}  // namespace tael::cpu::forest
