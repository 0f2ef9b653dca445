#pragma once

#include <optional>

#include "import/onnx/layer.h"

namespace tael::onnx {

// Both of PyTorch's exporters write an EmbeddingBag as a Loop with a turn for each bag. Gives that
// loop's outputs, with all the bags pooled at once, if it is such a loop.
std::optional<Operands> as_embedding_bags(const Layer& loop);

}  // namespace tael::onnx
