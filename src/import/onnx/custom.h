#pragma once

#include "import/onnx/layer.h"
#include "tael/custom_op.h"

namespace tael::onnx {

// The attributes that a library's operator lists, between spaces.
std::string attributes_of(const TaelOp& op);

Operands lower_custom(const TaelOp& op, const Layer& layer);

}  // namespace tael::onnx
