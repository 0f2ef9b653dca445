#include "ops/delegate.h"

namespace tael {
namespace {

std::string key(std::string_view field, size_t output) {
  return fmt::format("{} {}", field, output);
}

std::vector<TensorType> infer_delegate(Graph& graph, const Node& node) {
  // With no input, the passes would try to fold it.
  check_model(!graph.inputs.empty(), "a model for ONNX Runtime needs an input");
  expect_inputs(node, graph.inputs.size() + 1);
  check_model(graph.constant(node.inputs[0]) && graph.type(node.inputs[0]).dtype == DType::U8,
              "the model for ONNX Runtime is missing");
  node.get<std::string>("folder");
  std::vector<TensorType> types;
  for (DelegatedOutput& output : delegated_outputs(node)) types.push_back(std::move(output.type));
  check_model(!types.empty(), "the model has no outputs");
  return types;
}

void evaluate_delegate(const Node& /*node*/, const OpCall& /*call*/) {
  fail(ErrorCode::Unsupported, "a model for ONNX Runtime runs only on the CPU");
}

}  // namespace

const OpDef kDelegate{"Delegate", infer_delegate, evaluate_delegate};

std::vector<ValueId> add_delegate(Graph& graph, const Buffer& model, const std::string& folder,
                                  const std::vector<DelegatedOutput>& outputs) {
  const Tensor bytes(DType::U8, {static_cast<int64_t>(model.size())}, model);
  Node node{"Delegate", {graph.add_constant(bytes)}, {{"folder", folder}}};
  for (const Input& input : graph.inputs) node.inputs.push_back(input.value);
  for (size_t i = 0; i < outputs.size(); ++i) {
    node.set(key("name", i), outputs[i].name);
    node.set(key("type", i), static_cast<int64_t>(outputs[i].type.dtype));
    node.set(key("dims", i), outputs[i].type.dims);
  }
  return add_node(graph, std::move(node));
}

std::vector<DelegatedOutput> delegated_outputs(const Node& node) {
  std::vector<DelegatedOutput> outputs;
  for (size_t i = 0; node.find(key("name", i)); ++i) {
    const int64_t type = node.get<int64_t>(key("type", i));
    check_model(type >= 0 && type <= static_cast<int64_t>(DType::String), "{} is not a type", type);
    outputs.push_back({node.get<std::string>(key("name", i)),
                       {static_cast<DType>(type), node.get<Dims>(key("dims", i))}});
  }
  return outputs;
}

}  // namespace tael
