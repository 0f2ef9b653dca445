#pragma once

#include <span>
#include <vector>

#include "base/function_ref.h"
#include "ir/forest.h"

// Building a Forest from the trees of a model file.

namespace tael {

// Counts that a file merely states, from which sizes follow. Each throws InvalidModel for one that
// no real model has.
int32_t checked_feature_count(int64_t count);
int32_t checked_output_count(int64_t count);

// Appends a tree whose nodes the file numbers from 0, the root, up to `node_count`. `read` gives
// the node of a number, with the numbers of its children in `left` and `right`, and is called only
// for nodes that the root leads to. Throws InvalidModel unless they form a tree.
void append_tree(Forest& forest, int32_t output, size_t node_count,
                 FunctionRef<TreeNode(int32_t)> read);

// For `read`: each stores what its node refers to, and returns the node.
TreeNode make_leaf(Forest& forest, const Leaf& leaf, std::span<const double> values);
TreeNode make_leaf(Forest& forest, const Leaf& leaf, double value);
TreeNode make_members_split(Forest& forest, std::vector<double> members);

}  // namespace tael
