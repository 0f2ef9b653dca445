#pragma once

#include <string>

#include "import/onnx/tensors.h"

namespace tael::onnx {

// As numpy.einsum, by matrix products from left to right.
Operand einsum(std::string equation, const Operands& inputs);

}  // namespace tael::onnx
