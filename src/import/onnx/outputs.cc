#include "import/onnx/outputs.h"

#include <algorithm>

#include "import/onnx/tensors.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

bool has_output(const Graph& graph, const std::string& name) {
  return std::ranges::count(graph.outputs, name, &Output::name) > 0;
}

void offer(Operand value, std::string name, OutputRole role) {
  Graph& graph = value.graph();
  while (has_output(graph, name) || std::ranges::count(graph.inputs, name, &Input::name) > 0)
    name += "_";
  graph.outputs.push_back({.name = name, .value = value.id(), .role = role, .on_request = true});
}

// What a final link function took, in the score's shape.
std::optional<Operand> margin_of(Operand score) {
  const std::map<ValueId, ValueId>& margins = score.builder().meanings().margins;
  auto found = margins.find(score.id());
  if (const std::optional<Node> node = score.made_by(kReshape); node && found == margins.end())
    found = margins.find(node->inputs[0]);
  if (found == margins.end()) return std::nullopt;
  return reshape(Operand(score.builder(), found->second), score.dims());
}

void assign_roles(size_t output, Operand score) {
  Graph& graph = score.graph();
  const std::vector<std::string>& classes = score.builder().meanings().classes;
  const bool by_class = score.rank() == 2 && score.dim(1) == std::ssize(classes);
  if (by_class) graph.outputs[output].labels = classes;

  std::optional<Operand> margin = margin_of(score);
  if (by_class && classes.size() == 2) {
    offer(slice(score, 1, 1, 1), "score", OutputRole::Score);
    if (margin) margin = slice(*margin, 1, 1, 1);
  } else {
    graph.outputs[output].role = OutputRole::Score;
  }
  if (margin) offer(*margin, "margin", OutputRole::Margin);
}

}  // namespace

void add_outputs(const GraphDef& source, const std::vector<std::string>& extra, const Names& names,
                 Builder& builder) {
  Graph& graph = builder.graph();
  check_model(!source.outputs.empty(), "the model has no outputs");
  Operands computed;
  for (const PortDef& output : source.outputs) {
    check_model(!has_output(graph, output.name), "the output '{}' is listed twice", output.name);
    computed.push_back(names.at(output.name));
    // A float is given in its declared type, whichever it was computed in.
    const DType dtype = computed.back().dtype();
    const DType declared = output.dtype.value_or(dtype);
    const bool converts = is_float(dtype) && (is_half(declared) || is_float(declared));
    graph.outputs.push_back({output.name, cast(computed.back(), converts ? declared : dtype).id()});
  }
  for (const std::string& name : extra) {
    const auto found = names.find(name);
    if (found == names.end())
      fail(ErrorCode::NotFound, "the model has no tensor '{}' to give as an output", name);
    if (!has_output(graph, name)) graph.outputs.push_back({name, found->second.id()});
  }
  const auto score = std::ranges::find_if(computed, [](Operand x) { return is_float(x.dtype()); });
  if (score != computed.end()) assign_roles(score - computed.begin(), *score);
}

}  // namespace tael::onnx
