#pragma once

#include "ops/op.h"

namespace tael {

// Delegate(model, inputs...): a whole ONNX model, as a constant of U8, that ONNX Runtime runs on
// the graph's own inputs. Its external data is in "folder". Output i has the attributes "name i",
// "type i" and "dims i". Only backends/onnxruntime evaluates it.
extern const OpDef kDelegate;

struct DelegatedOutput {
  std::string name;
  TensorType type;
};

std::vector<ValueId> add_delegate(Graph& graph, const Buffer& model, const std::string& folder,
                                  const std::vector<DelegatedOutput>& outputs);
std::vector<DelegatedOutput> delegated_outputs(const Node& node);

}  // namespace tael
