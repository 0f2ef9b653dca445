#include "import/onnx/delegation.h"

#include <algorithm>
#include <filesystem>

#include "import/onnx/inputs.h"
#include "import/onnx/outputs.h"
#include "ops/delegate.h"

namespace tael::onnx {
namespace {

// Room for an output is made before the model runs, so its shape must follow from the inputs'.
Dims declared_dims(const PortDef& output, const Graph& graph, const GraphDef& ports) {
  const auto extent_of = [&](const AxisDef& axis, bool leads) -> std::optional<Dim> {
    if (axis.extent) return *axis.extent;
    for (size_t i = 0; i < ports.inputs.size() && !axis.name.empty(); ++i) {
      const std::vector<AxisDef>& axes = *ports.inputs[i].axes;
      const auto same = std::ranges::find(axes, axis.name, &AxisDef::name);
      if (same != axes.end()) return graph.type(graph.inputs[i].value).dims[same - axes.begin()];
    }
    if (!leads || graph.inputs.empty()) return std::nullopt;
    const Dims& first = graph.type(graph.inputs[0].value).dims;
    return first.empty() ? std::nullopt : std::optional(first[0]);
  };
  if (!output.dtype || !output.axes)
    fail(ErrorCode::Unsupported, "it must be declared as a tensor, with its axes");
  Dims dims;
  for (const AxisDef& axis : *output.axes) {
    const std::optional<Dim> extent = extent_of(axis, dims.empty());
    if (!extent) {
      fail(ErrorCode::Unsupported, "declare axis {} as a number, or by the name of an input's axis",
           dims.size());
    }
    dims.push_back(*extent);
  }
  return dims;
}

}  // namespace

Graph delegate_model(const Buffer& bytes, const std::string& path) {
  const OpaqueModel model = parse_opaque_model(bytes);
  Builder builder(0);
  add_inputs(model.ports, {.one_batch = false}, builder);
  Graph graph = std::move(builder.graph());
  graph.nodes.clear();  // Half-precision inputs go to ONNX Runtime as they are.

  std::vector<DelegatedOutput> outputs;
  for (const PortDef& port : model.ports.outputs) {
    Dims dims = at_place(fmt::format("output '{}'", port.name),
                         [&] { return declared_dims(port, graph, model.ports); });
    outputs.push_back({port.name, {*port.dtype, std::move(dims)}});
  }
  std::error_code error;
  const std::string folder = std::filesystem::absolute(path, error).parent_path();
  const std::vector<ValueId> values = add_delegate(graph, model.bytes, folder, outputs);
  graph.nodes[0].layers = {"whole model"};
  graph.source_layers = {{"", "whole model"}};

  for (size_t i = 0; i < outputs.size(); ++i) graph.outputs.push_back({outputs[i].name, values[i]});
  assign_declared_score(graph);

  graph.format = "ONNX";
  graph.facts.push_back({"backend",
                         "ONNX Runtime runs this model, so the promise of the same bits at any "
                         "batch size, thread count and device does not cover it",
                         true});
  return graph;
}

}  // namespace tael::onnx
