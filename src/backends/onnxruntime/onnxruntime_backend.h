#pragma once

#include "engine/backend.h"

namespace tael {

// Gives a graph that was imported for ONNX Runtime to ONNX Runtime, and any other to `native`.
std::shared_ptr<const Backend> with_onnxruntime(std::shared_ptr<const Backend> native);

}  // namespace tael
