#include "decision/check/probabilities.h"

#include <algorithm>
#include <ranges>

#include "ops/forest.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace tael::decision {
namespace {

bool comes_from_sigmoid_or_softmax(const Graph& graph, ValueId value) {
  for (const Node& node : std::views::reverse(graph.nodes)) {
    if (std::ranges::count(node.outputs, value) == 0) continue;
    if (node.op == kMap.name)
      return node.get<Formula>("formula").terms.back().op == ScalarOp::Sigmoid;
    if (node.op != kSlice.name && node.op != kReshape.name) return node.op == kSoftmax.name;
    value = node.inputs[0];
  }
  return false;
}

// A classifier's score is a probability if trees vote for it, or if a link function makes it of a
// margin. Any other, such as a support vector machine's, may be a distance.
bool is_probability(const Graph& graph, const Output& output) {
  if (comes_from_sigmoid_or_softmax(graph, output.value)) return true;
  return output.role == OutputRole::Score && !output.labels.empty() &&
         (std::ranges::count(graph.outputs, OutputRole::Margin, &Output::role) > 0 ||
          std::ranges::count(graph.nodes, kForest.name, &Node::op) > 0);
}

}  // namespace

std::set<int32_t> slots_of_probabilities(const DecisionModel& model) {
  std::set<int32_t> bounded;
  std::set<int32_t> others;
  for (const ModelFile& file : model.files) {
    const auto note = [&](int32_t output, int32_t slot) {
      const std::string& name = file.engine->graph().outputs[output].name;
      const Output& own = *std::ranges::find(file.graph.outputs, name, &Output::name);
      (is_probability(file.graph, own) ? bounded : others).insert(slot);
    };
    for (const ModelFile::Result& result : file.results) note(result.output, result.slot);
    if (file.winner) note(file.winner->output, file.winner->score_slot);
  }
  std::erase_if(bounded, [&](int32_t slot) { return others.contains(slot); });
  return bounded;
}

}  // namespace tael::decision
