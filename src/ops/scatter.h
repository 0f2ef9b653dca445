#pragma once

#include "ops/op.h"

namespace tael {

// How an update joins the element that it lands on. Engine files store these numbers.
enum class Merge : uint8_t { Replace, Add, Multiply, Min, Max };

// Scatter(x, indices, updates): x, with each update merged into the element at the update's own
// position, except that along "axis" it is at the index's value. Updates are merged one at a time,
// in ascending order along that axis, so a sum has one order and the last replacement wins.
//
// The updates have x's shape but along the axis. The I64 indices have the updates' shape, except
// that they may have extent 1 along all the axes before "axis", or all those after it, or both. A
// negative index counts from the end. One out of range fails its row alone. Any type can be
// replaced; the other merges take numbers.
extern const OpDef kScatter;
ValueId add_scatter(Graph& graph, ValueId x, ValueId indices, ValueId updates, int axis,
                    Merge merge);

Merge merge_of(const Node& node);

}  // namespace tael
