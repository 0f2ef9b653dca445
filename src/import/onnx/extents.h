#pragma once

#include <optional>

#include "ops/op.h"

// Reasoning about extents that depend on symbols.

namespace tael::onnx {

// Whether `dim` >= 0 in every call that meets the graph's requirements. False proves nothing.
bool surely_non_negative(const Graph& graph, const Dim& dim);

// The larger or smaller of two extents, plainly where their order is sure.
Dim larger(const Graph& graph, const Dim& a, const Dim& b);
Dim smaller(const Graph& graph, const Dim& a, const Dim& b);

// A formula over integers and bools, applied to extents. Empty where the result is no extent, such
// as a comparison that could go either way.
std::optional<Dim> apply_formula(const Graph& graph, const Formula& formula, const Dims& inputs);

// `dim` with replace(index) in place of each symbol.
Dim substitute(const Dim& dim, FunctionRef<Dim(int symbol)> replace);

// Empty if any extent depends on a symbol.
std::optional<Shape> fixed_shape(const Dims& dims);

Dims without_ones(Dims dims);

}  // namespace tael::onnx
