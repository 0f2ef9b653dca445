#pragma once

#include <span>

#include "import/document/document.h"
#include "ir/forest.h"

namespace tael::catboost {

// The trees, oblivious or not, over a matrix of `feature_count` columns. `splits` has the node for
// each split_index.
Forest read_forest(const Element& root, std::span<const TreeNode> splits, int32_t feature_count);

}  // namespace tael::catboost
