#pragma once

#include "ops/op.h"

// Matrix products, summed in the order that docs/internals/numerics.md fixes.

namespace tael {

// MatMul(a [..., m, k], b [..., k, n]) gives [..., m, n]. Both have at least two axes, and the
// leading ones broadcast. F32 or F64.
extern const OpDef kMatMul;
ValueId add_matmul(Graph& graph, ValueId a, ValueId b);

// Linear(x [..., k], weights [k, n], bias [n], extras...) gives x * weights + bias, as [..., n].
// F32, with constant weights and bias. The passes make it from MatMul.
//
// The weights may instead be F16 or BF16. Then x is rounded to that type, and the exact products
// are summed in F32, in an order that a GPU's tensor cores may choose for themselves.
//
// Fusion may add the F32 formula "epilogue", which is then applied to each element. Its input 0 is
// the sum, and its further inputs are the extras: F32, each with the output's shape or the shape
// [n].
//
// merge_windows may add a Window (ops/window.h). Then the rows are those of Unfold(x).
extern const OpDef kLinear;
constexpr int kLinearFirstExtra = 3;
ValueId add_linear(Graph& graph, ValueId x, ValueId weights, ValueId bias);

// Float32 weights from any that Linear takes, with the same values.
Tensor widened(const Tensor& weights);

// Null if the node has none.
const Formula* epilogue_of(const Node& linear);

}  // namespace tael
