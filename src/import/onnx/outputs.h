#pragma once

#include "import/onnx/lower.h"

namespace tael::onnx {

// Finds the score of a model whose nodes Tael does not see, by its outputs' types and names alone.
void assign_declared_score(Graph& graph);

// Adds the model's outputs and the `extra` inner tensors, and says which are the score and the
// margin.
void add_outputs(const GraphDef& source, const std::vector<std::string>& extra, const Names& names,
                 Builder& builder);

}  // namespace tael::onnx
