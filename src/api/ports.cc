#include "api/ports.h"

namespace tael {
namespace {

TensorInfo describe_tensor(const std::string& name, const TensorType& type) {
  TensorInfo info{.name = name, .dtype = type.dtype};
  for (const Dim& dim : type.dims) info.shape.push_back(dim.is_constant() ? dim.constant() : -1);
  return info;
}

}  // namespace

std::vector<TensorInfo> describe_inputs(const Graph& graph) {
  std::vector<TensorInfo> inputs;
  for (const Input& input : graph.inputs) {
    TensorInfo& info = inputs.emplace_back(describe_tensor(input.name, graph.type(input.value)));
    for (const Column& column : input.columns)
      info.columns.push_back({column.name, column.categories});
  }
  return inputs;
}

std::vector<TensorInfo> describe_outputs(const Graph& graph) {
  std::vector<TensorInfo> outputs;
  for (const Output& output : graph.outputs) {
    TensorInfo& info = outputs.emplace_back(describe_tensor(output.name, graph.type(output.value)));
    if (info.shape.rank() != 2 || info.shape[1] != output.labels.size()) continue;
    for (const std::string& label : output.labels) info.columns.push_back({label});
  }
  return outputs;
}

}  // namespace tael
