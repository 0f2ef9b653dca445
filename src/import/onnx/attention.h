#pragma once

#include "import/onnx/layer.h"

namespace tael::onnx {

// An input as [batch, heads, length, size], unless it has four axes already. The attribute counts
// its heads.
Operand split_heads(const Layer& layer, size_t index, std::string_view attribute);

}  // namespace tael::onnx
