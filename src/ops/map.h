#pragma once

#include "ir/expr.h"
#include "ops/op.h"

namespace tael {

// Map: the attribute "formula" at each position of the inputs, which broadcast as in NumPy.
// Every element-wise operator of every format becomes one.
extern const OpDef kMap;

ValueId add_map(Graph& graph, const std::vector<ValueId>& inputs,
                FunctionRef<Expr(std::span<const Expr>)> formula);
ValueId add_map(Graph& graph, ValueId x, FunctionRef<Expr(Expr)> formula);
ValueId add_map(Graph& graph, ValueId a, ValueId b, FunctionRef<Expr(Expr, Expr)> formula);

// Returns x itself if it already has the type.
ValueId add_cast(Graph& graph, ValueId x, DType dtype);

// The formula at each position of `output`, to whose shape the inputs broadcast.
void evaluate_formula(const Formula& formula, std::span<const TensorView> inputs,
                      const MutableTensorView& output);

}  // namespace tael
