#pragma once

#include <optional>

#include "import/onnx/tensors.h"
#include "ops/scatter.h"

// What the operators that read and write by index share.

namespace tael::onnx {

// As I64. Throws InvalidModel unless `x` holds integers.
Operand as_indices(Operand x);

// Indices that follow from the shapes alone, and never count from the end.
std::optional<Ramp> forward_ramp(Operand indices);

// Whether a coordinate is just the position along `axis`, as the first is in x[arange(batch), i].
bool follows_axis(Operand coordinate, int axis, const Dim& extent);

// One position within the `extents`, from a coordinate for each. It is out of range if any is.
Operand linear_index(const Operands& coordinates, const Dims& extents);

// As numpy.take_along_axis. `indices` has the extents of `x`, or 1, along the other axes.
Operand pick(Operand x, Operand indices, int axis);

// In scatters.cc. `updates` has the extents of `x` but along the axis, and `indices` has as many
// axes and broadcasts to it.
Operand scatter(Operand x, Operand indices, Operand updates, int axis, Merge merge);

// What one update makes of the element that it lands on.
Operand merged(Operand x, Operand updates, Merge merge);

// In ordering.cc. The result of gather(table, indices, axis), if the indices undo a sort of the
// rows from which the table was computed. It is computed from the unsorted rows instead.
std::optional<Operand> without_sorting(Operand table, Operand indices, int axis);

}  // namespace tael::onnx
