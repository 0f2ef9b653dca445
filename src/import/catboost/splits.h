#pragma once

#include <vector>

#include "import/catboost/inputs.h"
#include "ir/forest.h"

namespace tael::catboost {

// What the trees read. CatBoost numbers every test that its trees may make: on a number, on one
// category, or on a CTR, which is a statistic of some categories. Each becomes a threshold on a
// column of one F32 matrix, and a test that holds goes right.
struct Splits {
  ValueId matrix = -1;
  std::vector<TreeNode> nodes;  // By split_index, without children.
  size_t first_one_hot = 0;  // Those tests go by column, and then as the column lists its values.
};

Splits read_splits(Graph& graph, const Element& root, const Features& features);

}  // namespace tael::catboost
