#include "decision/check/tied_results.h"

#include <algorithm>
#include <cmath>

#include "ops/map.h"

namespace tael::decision {
namespace {

// Beyond these log-odds, a float32 probability may be exactly 1.
constexpr double kSaturation = 15;

const Output& output_of(const ModelFile& file, const ModelFile::Result& result) {
  const std::string& name = file.engine->graph().outputs[result.output].name;
  return *std::ranges::find(file.graph.outputs, name, &Output::name);
}

bool is_sigmoid_of(const Graph& graph, ValueId value, ValueId argument) {
  return std::ranges::any_of(graph.nodes, [&](const Node& node) {
    if (node.op != kMap.name || node.outputs[0] != value || node.inputs[0] != argument)
      return false;
    const std::vector<Formula::Term>& terms = node.get<Formula>("formula").terms;
    return terms.size() == 2 && terms[0].op == ScalarOp::Input && terms[0].args[0] == 0 &&
           terms[1].op == ScalarOp::Sigmoid;
  });
}

std::vector<TiedResult> tied_in(const ModelFile& file) {
  std::vector<TiedResult> tied;
  for (const ModelFile::Result& margin : file.results) {
    if (output_of(file, margin).role != OutputRole::Margin) continue;
    for (const ModelFile::Result& score : file.results) {
      if (tied.empty() && score.element == margin.element &&
          is_sigmoid_of(file.graph, output_of(file, score).value, output_of(file, margin).value))
        tied = {{margin.slot}, {score.slot, true}};
    }
  }
  const std::optional<ModelFile::Points>& points = file.points;
  if (!points) return tied;
  if (std::ranges::count(tied, points->from_slot, &TiedResult::slot) == 0)
    tied = {{points->from_slot, points->from_probability}};
  tied.push_back({points->slot});
  if (points->scale) {
    tied.back().offset = points->scale->offset;
    tied.back().factor = (file.adverse == Adverse::High ? -1 : 1) * points->scale->factor;
  }
  return tied;
}

}  // namespace

double TiedResult::from_shared(double shared) const {
  return is_probability ? 1 / (1 + std::exp(-shared)) : offset + factor * shared;
}

double TiedResult::to_shared(double value) const {
  if (!is_probability) return (value - offset) / factor;
  const double probability = std::clamp(value, 0.0, 1.0);
  return std::clamp(std::log(probability / (1 - probability)), -kSaturation, kSaturation);
}

std::vector<TiedResult> find_tied_results(const DecisionModel& model) {
  std::vector<TiedResult> tied = tied_in(model.files.front());
  const auto ties_alike = [&](const ModelFile& file) { return tied_in(file) == tied; };
  if (!std::ranges::all_of(model.files, ties_alike)) tied.clear();
  return tied;
}

bool go_together(const TiedResult& first, const Value& first_value, const TiedResult& second,
                 const Value& second_value) {
  if (!first_value.is_present() || !second_value.is_present())
    return first_value.is_present() == second_value.is_present();
  const double limit = first.is_probability || second.is_probability ? kSaturation : INFINITY;
  const double one = std::clamp(first.to_shared(first_value.number()), -limit, limit);
  const double other = std::clamp(second.to_shared(second_value.number()), -limit, limit);
  return std::abs(one - other) <= 1e-8 * std::max(1.0, std::abs(one));
}

}  // namespace tael::decision
