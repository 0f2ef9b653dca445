#pragma once

#include <span>

#include "import/document/document.h"
#include "ir/forest.h"

namespace tael::catboost {

// The trees, oblivious or not, over a matrix of `feature_count` columns. `splits` has the node for
// each split_index.
Forest read_forest(const Element& root, std::span<const TreeNode> splits, int32_t feature_count);

// By split_index, the share of the training rows' weight for which each test held. It is 0 unless
// an oblivious tree makes the test and has its leaves' weights. read_forest() must accept the
// trees.
std::vector<double> training_shares(const Element& root, size_t split_count);

}  // namespace tael::catboost
