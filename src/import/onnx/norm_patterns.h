#pragma once

#include <optional>

#include "import/onnx/tensors.h"

namespace tael::onnx {

// Before opset 17, exporters write a layer norm out as (x - mean) / sqrt(variance + epsilon), then
// a product and a sum. Gives the LayerNorm that `a` op `b` completes or extends, if there is one.
std::optional<Operand> as_layer_norm(ScalarOp op, Operand a, Operand b);

}  // namespace tael::onnx
