#pragma once

#include "ops/op.h"

// Operators that combine the elements along one "axis", in the order that
// docs/internals/numerics.md fixes.

namespace tael {

// Engine files store these numbers.
enum class Reduction : uint8_t { Sum, Mean, Product, Min, Max };

// Reduce: the "reduction" along the axis, which stays with extent 1.
extern const OpDef kReduce;
ValueId add_reduce(Graph& graph, ValueId x, Reduction reduction, int axis);

// ArgReduce: the I64 position of the Min or Max "reduction" along the axis, which stays with extent
// 1. Of equals the first wins, or the last if "last" is 1. NaN beats any number.
extern const OpDef kArgReduce;
ValueId add_arg_reduce(Graph& graph, ValueId x, Reduction reduction, int axis, bool last = false);

Reduction reduction_of(const Node& node);

}  // namespace tael
