#pragma once

#include "import/lightgbm/model_text.h"
#include "ir/forest.h"

namespace tael::lightgbm {

// Appends the tree to the forest.
void read_tree(const Section& tree, int32_t output, Forest& forest);

}  // namespace tael::lightgbm
