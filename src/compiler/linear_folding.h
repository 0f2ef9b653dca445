#pragma once

#include "compiler/rewriter.h"

namespace tael {

// Turns each float32 product with a constant matrix into a Linear, and folds into it whatever then
// only scales and shifts its columns by constants: a bias, a batch norm.
void fold_into_linears(Graph& graph);

// A Rewriter rule. Constant weights times a stack of single columns is a Linear on those as rows,
// with the same bits.
std::optional<ValueId> multiply_columns_as_rows(Rewriter& rewriter, const Node& node);

}  // namespace tael
