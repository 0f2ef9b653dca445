#pragma once

#include "import/document/document.h"
#include "import/xgboost/version.h"
#include "ir/forest.h"

namespace tael::xgboost {

// Values in each of the tree's leaves.
int32_t leaf_width(const Element& tree);

// Appends the tree, with each leaf times `weight`. Its leaves must have the forest's width.
void read_tree(const Element& tree, const Version& version, int32_t output, float weight,
               Forest& forest);

}  // namespace tael::xgboost
