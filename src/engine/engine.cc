#include "engine/engine.h"

#include <algorithm>

#include "base/float_mode.h"
#include "base/strings.h"
#include "compiler/memory_plan.h"
#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/forest.h"
#include "ops/matmul.h"

namespace tael {
namespace {

void choose_outputs(Graph& graph, const std::vector<std::string>& names) {
  if (names.empty()) {
    std::erase_if(graph.outputs, [](const Output& output) { return output.on_request; });
    return;
  }
  std::vector<Output> chosen;
  for (const std::string& name : names) {
    const auto found = std::ranges::find(graph.outputs, name, &Output::name);
    if (found == graph.outputs.end()) {
      std::vector<std::string> known(graph.outputs.size());
      std::ranges::transform(graph.outputs, known.begin(), &Output::name);
      fail(ErrorCode::InvalidArgument, "the model has no output '{}': it has {}", name,
           join(known));
    }
    chosen.push_back(*found);
  }
  graph.outputs = std::move(chosen);
}

void narrow_forest_inputs(Graph& graph) {
  const Uses uses(graph);
  const auto is_forest = [&](int node) {
    return graph.nodes[node].op == kForest.name || graph.nodes[node].op == kForestLeaves.name;
  };
  for (const Input& input : graph.inputs) {
    const auto& readers = uses.readers(input.value);
    if (!readers.empty() && !uses.is_output(input.value) &&
        std::ranges::all_of(readers, is_forest)) {
      graph.values[input.value].type.dtype = DType::F32;
    }
  }
}

}  // namespace

const Output* find_output(const Graph& graph, OutputRole role) {
  const auto found = std::ranges::find(graph.outputs, role, &Output::role);
  return found == graph.outputs.end() ? nullptr : &*found;
}

bool is_portable(const Graph& graph) {
  return std::ranges::none_of(graph.nodes, [&](const Node& node) {
    return node.op == kLinear.name && is_half(graph.type(node.inputs[1]).dtype);
  });
}

Engine::Engine(Graph graph, const Backend& backend, const EngineOptions& options)
    : graph_(std::move(graph)),
      device_(backend.device()),
      device_description_(backend.description()) {
  const StandardFloatMode float_mode;
  choose_outputs(graph_, options.outputs);
  remove_dead_code(graph_);
  if (options.float32_forest_inputs) narrow_forest_inputs(graph_);
  separate_outputs(graph_);
  batches_rows_ = find_row_layout(graph_).has_value();
  std::erase_if(graph_.tuning, [hardware = backend.hardware()](const TunedChoice& choice) {
    return choice.hardware != hardware;
  });
  program_ = backend.compile(graph_);
}

std::string Engine::describe(RowFault fault) const {
  for (const Node& node : graph_.nodes) {
    const auto describe_fault = find_op(node.op).describe_fault;
    if (node.outputs[0] != fault || describe_fault == nullptr) continue;
    const std::string reason = describe_fault(graph_, node);
    return node.name.empty() ? reason : fmt::format("{} (in layer '{}')", reason, node.name);
  }
  return "the row was rejected";
}

}  // namespace tael
