#pragma once

#include "import/onnx/layer.h"

// What ONNX-ML's models share.

namespace tael::onnx {

// The first input. A vector is one row. Only float64 is computed as such.
Operand feature_matrix(const Layer& layer);

// The scores under the layer's "post_transform". The older operators give float32 whatever they
// take.
Operand post_transformed(const Layer& layer, Operand scores);

// Also tells the outputs what their columns are called.
Operand class_labels(const Layer& layer, std::string_view integer_attribute);

}  // namespace tael::onnx
