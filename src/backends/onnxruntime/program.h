#pragma once

#include "engine/backend.h"

namespace tael {

// For a graph whose first node is a Delegate. Defined by program.cc where the build found ONNX
// Runtime, and by absent.cc elsewhere.
std::unique_ptr<Program> make_onnxruntime_program(const Graph& graph);

}  // namespace tael
