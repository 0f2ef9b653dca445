#pragma once

#include "ir/forest.h"
#include "ops/op.h"

namespace tael {

// Forest(x [rows, features], F32 or F64) gives the margins [rows, outputs] of the attribute
// "forest", in its sum type.
extern const OpDef kForest;
ValueId add_forest(Graph& graph, ValueId x, std::shared_ptr<const Forest> forest);

// ForestLeaves(x) gives the Leaf::number that each row reaches in each tree, as I32 [rows, trees].
extern const OpDef kForestLeaves;
ValueId add_forest_leaves(Graph& graph, ValueId x, std::shared_ptr<const Forest> forest);

const Forest& forest_of(const Node& node);
// The same or, if it came from an engine file, perhaps only its outline. Reads nothing.
const Forest& forest_outline_of(const Node& node);

// Which way a split sends the value x of its feature.
bool goes_left(const Forest& forest, const TreeNode& split, double x);

}  // namespace tael
