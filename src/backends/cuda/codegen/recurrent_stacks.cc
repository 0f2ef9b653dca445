#include "backends/cuda/codegen/recurrent_stacks.h"

#include <algorithm>
#include <cmath>
#include <utility>

#include "backends/cuda/codegen/narrowing.h"
#include "backends/cuda/codegen/recurrent_steps.h"
#include "compiler/uses.h"
#include "ops/matmul.h"
#include "ops/movement.h"
#include "ops/recurrent.h"

namespace tael::cuda {
namespace {

// Positions in Graph::nodes: a layer, and then each further one after the Linear that projects its
// input.
using Stack = std::vector<int>;

const Dims& states_of(const Graph& graph, const Node& layer) {
  return graph.type(layer.outputs[0]).dims;
}

bool may_be_cut(const Graph& graph, const Node& node) {
  return node.op == kRecurrent.name && node.get<int64_t>("reverse") == 0 &&
         !recurrent_inputs(node).lengths && states_of(graph, node)[1].is_constant() &&
         states_of(graph, node)[2].constant() <= kWidestNarrowCluster;
}

Stack find_stack(const Graph& graph, const Uses& uses, int first) {
  Stack stack{first};
  int first_reader = std::ssize(graph.nodes);  // Of a last state. The spans must come before it.
  while (true) {
    const Node& below = graph.nodes[stack.back()];
    for (const ValueId state : std::span(below.outputs).subspan(1)) {
      if (!uses.readers(state).empty())
        first_reader = std::min(first_reader, uses.readers(state)[0]);
    }
    const int product = uses.only_reader(below.outputs[0]);
    if (product == Uses::kNone || graph.nodes[product].op != kLinear.name ||
        graph.nodes[product].inputs.size() != kLinearFirstExtra)
      return stack;
    const int next = uses.only_reader(graph.nodes[product].outputs[0]);
    if (next == Uses::kNone || next >= first_reader) return stack;
    const Node& above = graph.nodes[next];
    if (!may_be_cut(graph, above) || cell_of(above) != cell_of(below) ||
        states_of(graph, above) != states_of(graph, below))
      return stack;
    stack.insert(stack.end(), {product, next});
  }
}

// The upper layers each start a span late, and every span costs two kernels. This many make the sum
// of those two losses least.
int64_t count_spans(const Dims& dims, const Stack& stack) {
  const double steps_lost_by_a_span = dims[2].constant() <= kWidestCellInOneBlock ? 9 : 4;
  const int64_t upper_layers = std::ssize(stack) / 2;
  const auto late_steps = static_cast<double>(dims[1].constant() * upper_layers);
  constexpr int64_t kMostSpans = 8;  // Each is compiled apart.
  return std::min({static_cast<int64_t>(std::sqrt(late_steps / steps_lost_by_a_span)), kMostSpans,
                   dims[1].constant()});
}

// Adds a copy of a node that reads another sequence, and returns its outputs.
std::vector<ValueId> repeat_for(Graph& graph, Node node, ValueId sequence) {
  node.inputs[0] = sequence;
  node.outputs.clear();
  return add_node(graph, std::move(node));
}

void add_spans(Graph& graph, std::vector<Node> stack, int64_t spans) {
  const int64_t steps = states_of(graph, stack[0])[1].constant();
  std::vector<ValueId> results;
  for (int64_t span = 0; span < spans; ++span) {
    const int64_t first = steps * span / spans;
    ValueId sequence =
        add_slice(graph, stack[0].inputs[0], 1, first, steps * (span + 1) / spans - first);
    for (Node& node : stack) {
      const std::vector<ValueId> outputs = repeat_for(graph, node, sequence);
      sequence = outputs[0];
      // A layer's last states are its first for the next span. They follow its weights.
      for (size_t state = 1; state < outputs.size(); ++state) {
        node.inputs[1 + state] = outputs[state];
        if (span + 1 == spans) graph.nodes.back().outputs[state] = node.outputs[state];
      }
    }
    results.push_back(sequence);
  }
  add_concat(graph, results, 1);
  graph.nodes.back().outputs[0] = stack.back().outputs[0];
}

}  // namespace

void overlap_stacked_layers(Graph& graph) {
  constexpr int64_t kLeastSpans = 3;
  const Uses uses(graph);
  std::vector<Stack> stacks(graph.nodes.size());  // That of each node, if any.
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    if (!stacks[index].empty() || !may_be_cut(graph, graph.nodes[index])) continue;
    const Stack stack = find_stack(graph, uses, index);
    if (count_spans(states_of(graph, graph.nodes[index]), stack) < kLeastSpans) continue;
    for (const int member : stack) stacks[member] = stack;
  }

  const std::vector<Node> nodes = std::exchange(graph.nodes, {});
  for (int index = 0; index < std::ssize(nodes); ++index) {
    if (stacks[index].empty()) {
      graph.nodes.push_back(nodes[index]);
    } else if (index == stacks[index].back()) {
      std::vector<Node> members;
      for (const int member : stacks[index]) members.push_back(nodes[member]);
      add_spans(graph, std::move(members),
                count_spans(states_of(graph, nodes[index]), stacks[index]));
    }
  }
}

}  // namespace tael::cuda
