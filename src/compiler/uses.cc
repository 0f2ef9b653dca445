#include "compiler/uses.h"

namespace tael {

Uses::Uses(const Graph& graph)
    : producers_(graph.values.size(), kNone),
      readers_(graph.values.size()),
      is_output_(graph.values.size()) {
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    for (const ValueId input : graph.nodes[index].inputs) {
      if (readers_[input].empty() || readers_[input].back() != index)
        readers_[input].push_back(index);
    }
    for (const ValueId output : graph.nodes[index].outputs) producers_[output] = index;
  }
  for (const Output& output : graph.outputs) is_output_[output.value] = true;
}

void absorb_layers(Node& node, const Node& earlier) {
  if (!earlier.name.empty()) node.name = earlier.name;
  node.layers.insert(node.layers.begin(), earlier.layers.begin(), earlier.layers.end());
}

}  // namespace tael
