#pragma once

#include "ir/graph.h"

namespace tael::onnx {

// A graph with the model's declared inputs and outputs, and one node that leaves all else to ONNX
// Runtime.
Graph delegate_model(const Buffer& bytes, const std::string& path);

}  // namespace tael::onnx
