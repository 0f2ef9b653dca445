#include "ops/fold.h"

#include <algorithm>

namespace tael {
namespace {

// A result may outgrow its inputs by this many elements.
constexpr int64_t kMostGrowth = int64_t{1} << 22;

bool all_constant(const Dims& dims) { return std::ranges::all_of(dims, &Dim::is_constant); }

}  // namespace

bool fold_if_constant(Graph& graph, const Node& node) {
  for (const Attribute& attribute : node.attributes) {
    if (const auto* dims = std::get_if<Dims>(&attribute.value);
        dims != nullptr && !all_constant(*dims))
      return false;
  }
  std::vector<TensorView> inputs;
  int64_t most_elements = kMostGrowth;
  for (const ValueId id : node.inputs) {
    if (graph.constant(id) == nullptr) return false;
    most_elements += inputs.emplace_back(graph.constant(id)->view()).shape.elements();
  }
  if (node.op == "Reshape") {  // Shares the elements, so that mapped weights stay mapped.
    Value& output = graph.values[node.outputs[0]];
    output.constant = graph.constant(node.inputs[0])->reshaped(evaluate(output.type.dims, {}));
    return true;
  }

  std::vector<Tensor> results;
  std::vector<MutableTensorView> outputs;
  for (const ValueId id : node.outputs) {
    const TensorType& type = graph.type(id);
    if (!all_constant(type.dims) || product(type.dims).constant() > most_elements) return false;
    outputs.push_back(results.emplace_back(type.dtype, evaluate(type.dims, {})).mutable_view());
  }
  bool rejected = false;
  const auto reject = [&](int, int64_t) { rejected = true; };
  find_op(node.op).evaluate(node, {inputs, outputs, {}, graph.run_length, reject});
  if (rejected) return false;

  for (size_t index = 0; index < results.size(); ++index) {
    const Tensor& result = results[index];
    // Strings still point into the inputs, which may now be dropped.
    graph.values[node.outputs[index]].constant =
        result.dtype() == DType::String ? Tensor::copy_of(result.view()) : result;
  }
  return true;
}

}  // namespace tael
