#include "backends/cuda/codegen/segments.h"

#include <algorithm>
#include <ranges>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/operators.h"
#include "backends/cuda/codegen/recurrent_stacks.h"
#include "backends/cuda/codegen/recurrent_steps.h"
#include "compiler/passes.h"

namespace tael::cuda {
namespace {

// Stages alternate: the even ones are the host's and the odd ones the GPU's.
constexpr bool is_gpu_stage(int stage) { return stage % 2 == 1; }

// By node, whether it runs on the host.
std::vector<bool> choose_host_nodes(const Graph& graph) {
  const auto any_of = [](const std::vector<ValueId>& ids, const std::vector<bool>& marks) {
    return std::ranges::any_of(ids, [&](ValueId id) { return marks[id]; });
  };
  const auto mark = [](const std::vector<ValueId>& ids, std::vector<bool>& marks, bool value) {
    for (const ValueId id : ids) marks[id] = marks[id] || value;
  };
  const size_t count = graph.nodes.size();
  std::vector<bool> on_host(count);
  std::vector<bool> heavy(count);

  // By value: what lies upstream of it.
  std::vector<bool> follows_heavy(graph.values.size());
  std::vector<bool> follows_late_host(graph.values.size());
  for (size_t index = 0; index < count; ++index) {
    const Node& node = graph.nodes[index];
    const Operator* known = find_operator(graph, node);
    on_host[index] = known == nullptr;
    heavy[index] = known != nullptr && known->heavy;
    const bool late = any_of(node.inputs, follows_heavy);
    mark(node.outputs, follows_heavy, late || heavy[index]);
    mark(node.outputs, follows_late_host,
         (late && on_host[index]) || any_of(node.inputs, follows_late_host));
  }

  // By value: what lies downstream of it.
  std::vector<bool> feeds_heavy(graph.values.size());
  std::vector<bool> feeds_host(graph.values.size());
  for (size_t index = count; index-- > 0;) {
    const Node& node = graph.nodes[index];
    const bool before_heavy = heavy[index] || any_of(node.outputs, feeds_heavy);
    const bool prepares = any_of(node.outputs, feeds_host) && !any_of(node.outputs, follows_heavy);
    const bool tidies = any_of(node.inputs, follows_late_host) && !before_heavy;
    on_host[index] = on_host[index] || prepares || tidies;
    mark(node.inputs, feeds_heavy, before_heavy);
    mark(node.inputs, feeds_host, on_host[index]);
  }
  return on_host;
}

// By node, the earliest stage of the right kind.
std::vector<int> assign_stages(const Graph& graph) {
  const std::vector<bool> on_host = choose_host_nodes(graph);
  std::vector<int> ready(graph.values.size());
  std::vector<int> stages;
  for (size_t index = 0; index < graph.nodes.size(); ++index) {
    int stage = 0;
    for (const ValueId input : graph.nodes[index].inputs) stage = std::max(stage, ready[input]);
    if (is_gpu_stage(stage) == on_host[index]) ++stage;
    for (const ValueId output : graph.nodes[index].outputs) ready[output] = stage;
    stages.push_back(stage);
  }
  return stages;
}

Graph extract_stage(const Graph& whole, const std::vector<int>& stages, int stage) {
  Graph part{.symbols = whole.symbols,
             .values = whole.values,
             .run_length = whole.run_length,
             .tuning = whole.tuning};
  std::vector<bool> wanted_elsewhere(whole.values.size());
  for (const Output& output : whole.outputs) wanted_elsewhere[output.value] = true;
  for (size_t index = 0; index < stages.size(); ++index) {
    if (stages[index] == stage) {
      part.nodes.push_back(whole.nodes[index]);
    } else {
      for (const ValueId input : whole.nodes[index].inputs) wanted_elsewhere[input] = true;
    }
  }

  std::vector<bool> present(whole.values.size());
  for (const Node& node : part.nodes) {
    for (const ValueId input : node.inputs) {
      if (!present[input] && whole.constant(input) == nullptr)
        part.inputs.push_back({whole.values[input].name, input});
      present[input] = true;
    }
    for (const ValueId output : node.outputs) {
      if (wanted_elsewhere[output]) part.outputs.push_back({whole.values[output].name, output});
      present[output] = true;
    }
  }
  return part;
}

bool divides_rows(const Graph& part, const std::optional<RowLayout>& layout) {
  const auto leads_with_batch = [&](const auto& port) {
    const Dims& dims = part.type(port.value).dims;
    return !dims.empty() && dims[0] == Dim::symbol(kBatchSymbol) &&
           layout->strides[port.value] == product(std::span(dims).subspan(1));
  };
  return layout && std::ranges::all_of(part.inputs, leads_with_batch) &&
         std::ranges::all_of(part.outputs, leads_with_batch);
}

}  // namespace

std::vector<Segment> split_into_segments(Graph& graph) {
  std::optional<RowLayout> layout = find_row_layout(graph);
  const std::optional<TokenSymbol> tokens = pack_tokens(graph);
  fuse(graph);
  overlap_stacked_layers(graph);
  narrow_products(graph);
  remove_dead_code(graph);
  if (layout) layout->strides.resize(graph.values.size());
  const std::vector<int> stages = assign_stages(graph);

  std::vector<Segment> segments;
  for (int stage = 0; !stages.empty() && stage <= std::ranges::max(stages); ++stage) {
    Graph part = extract_stage(graph, stages, stage);
    if (part.nodes.empty()) continue;
    if (is_gpu_stage(stage)) prepare_recurrent_steps(part);
    const bool divides = !tokens && divides_rows(part, layout);
    segments.push_back({is_gpu_stage(stage), std::move(part), layout, tokens, divides});
  }
  return segments;
}

}  // namespace tael::cuda
