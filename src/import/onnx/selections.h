#pragma once

#include <optional>

#include "import/onnx/tensors.h"

// NonZero and Compress keep as many elements as the data decides, but every extent of a graph
// follows from its inputs' shapes. So a model is first lowered with a symbol for each such count,
// which shows exactly which axes hold selected elements. pad_selections then keeps every candidate
// in its place, and makes the nodes that combine such an axis pass over those that were not
// selected. The results are those of the model, and no symbol for a count remains.

namespace tael::onnx {

// x[mask], as the `positions` to take along the first axis of a `table` of two axes.
struct SelectedRows {
  Operand table;
  Operand positions;
};
// For a GatherND or a ScatterND whose indices are a NonZero over the leading axes of `x`.
std::optional<SelectedRows> as_selected_rows(Operand x, Operand indices);

// The count of a selection, if `ones` is its mask as integers and so adds up to that.
std::optional<Dim> selected_count(Operand ones);

// In selection_padding.cc. Call it once the graph has its outputs. Throws Unsupported where an
// output's shape, or the place of an element, would depend on the data.
void pad_selections(Builder& builder);

}  // namespace tael::onnx
