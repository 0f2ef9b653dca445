#pragma once

#include <optional>

#include "import/onnx/tensors.h"

// Ways to do a step before the data movement that feeds it, so that the movement shrinks or meets
// its inverse. None changes a bit. Each is empty where it does not apply.

namespace tael::onnx {

std::optional<Operand> reshape_earlier(Operand x, const Dims& dims);

std::optional<Operand> slice_earlier(Operand x, int axis, const Dim& start, const Dim& count,
                                     int64_t step);

std::optional<Operand> map_earlier(const Operands& inputs,
                                   FunctionRef<Expr(std::span<const Expr>)> formula);

}  // namespace tael::onnx
