#pragma once

#include "ops/op.h"

namespace tael {

// The shape that two shapes broadcast to, as in NumPy. A symbolic extent is never taken to be 1.
Dims broadcast(Graph& graph, const Dims& a, const Dims& b);

// Elements between neighbours along each axis of a dense tensor.
Dims dense_strides(const Dims& dims);

// The strides that read a dense tensor as if it were broadcast to `rank` axes.
Dims broadcast_strides(const Dims& dims, int rank);
Shape broadcast_strides(const Shape& shape, int rank);

// The offset that `strides` give to the element at dense position `position` of `shape`.
int64_t strided_offset(const Shape& shape, const Shape& strides, int64_t position);

// Fills `output` from `source`, whose elements lie at `strides`.
void copy_strided(const void* source, const Shape& strides, const MutableTensorView& output);

}  // namespace tael
