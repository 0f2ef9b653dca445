#pragma once

#include "compiler/rewriter.h"

namespace tael {

// A Rewriter rule. PyTorch's Transformer layers keep their tokens as [length, rows, columns] by
// default, while an Attention takes and gives [rows, length, columns]. This moves the transpose
// that follows one past the next step, until it cancels with the transpose before the next
// Attention.
std::optional<ValueId> keep_rows_first(Rewriter& rewriter, const Node& node);

}  // namespace tael
