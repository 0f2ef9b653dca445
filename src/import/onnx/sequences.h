#pragma once

#include "import/onnx/builder.h"

// Sequences exist only at import: each is a list of tensors whose length is known.

namespace tael::onnx {

Operand sequence_of(Builder& builder, const Operands& items);

// Throws InvalidModel unless `sequence` stands in for one.
Operands items_of(Operand sequence);

}  // namespace tael::onnx
