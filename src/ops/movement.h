#pragma once

#include "ops/op.h"

// Operators that move elements of any type without changing them. Axes count from 0.

namespace tael {

// Reshape: the same elements under the shape "dims".
extern const OpDef kReshape;
ValueId add_reshape(Graph& graph, ValueId x, Dims dims);

// Transpose: axis i of the output is axis "order"[i] of the input.
extern const OpDef kTranspose;
ValueId add_transpose(Graph& graph, ValueId x, std::vector<int64_t> order);

// Slice: along "axis", "range" = {start, count} elements that lie "step" apart.
extern const OpDef kSlice;
ValueId add_slice(Graph& graph, ValueId x, int axis, const Dim& start, const Dim& count,
                  int64_t step = 1);

// Expand: the input broadcast to the shape "dims".
extern const OpDef kExpand;
ValueId add_expand(Graph& graph, ValueId x, Dims dims);

// Concat: the inputs joined along "axis".
extern const OpDef kConcat;
ValueId add_concat(Graph& graph, std::vector<ValueId> parts, int axis);

// Transpose, Slice and Expand in one form: the output at position (i, j, ...) is the input's
// element number offset + i * strides[0] + j * strides[1] + ...
struct StridedView {
  Dim offset;
  Dims strides;
};
// Empty for any other operator.
std::optional<StridedView> strided_view(const Graph& graph, const Node& node);

}  // namespace tael
