#pragma once

#include <optional>

#include "ir/graph.h"

namespace tael::hybrid {

// The leaves that rows reach, as ids that no two trees share.
struct LeafIds {
  ValueId ids = 0;                    // I32 [batch, trees].
  std::vector<int64_t> tree_of_each;  // For each id that there could be.
};

// Ids count through the leaves of each tree in turn, in the order of their numbers. With a
// `stride`, an id is the tree's place times the stride, plus the leaf's number.
LeafIds add_leaf_ids(Graph& graph, ValueId features, const Forest& forest,
                     std::optional<int32_t> stride);

// F32 [batch, ids]: 1 at each row's ids, and 0 elsewhere.
ValueId add_one_hot(Graph& graph, const LeafIds& leaves);

}  // namespace tael::hybrid
