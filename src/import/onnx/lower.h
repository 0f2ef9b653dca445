#pragma once

#include <map>
#include <string>

#include "import/onnx/builder.h"
#include "import/onnx/model.h"

namespace tael::onnx {

// The value of each name in a graph.
using Names = std::map<std::string, Operand>;

// Lowers the model's nodes, with functions and decided branches inlined. `names` holds the inputs,
// and gains every tensor of the main graph.
void lower_model(const ModelDef& model, Builder& builder, Names& names);

}  // namespace tael::onnx
