#pragma once

#include "engine/backend.h"

// A model with operators that Tael lacks can be left whole to ONNX Runtime, if the user asks for
// that. Its graph is then one node (ops/delegate.h), so tables, the server and decisions treat it
// as they do any other.

namespace tael {

// Gives a graph that was imported for ONNX Runtime to ONNX Runtime, and any other to `native`.
std::shared_ptr<const Backend> with_onnxruntime(std::shared_ptr<const Backend> native);

}  // namespace tael
