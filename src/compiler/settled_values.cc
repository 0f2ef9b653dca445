#include "compiler/settled_values.h"

#include <algorithm>

#include "ops/op.h"

namespace tael {

std::vector<bool> find_settled_values(const Graph& graph, std::span<const int> changing) {
  const auto changes = [&](const Dims& dims) {
    return std::ranges::any_of(dims, [&](const Dim& dim) {
      return std::ranges::any_of(changing, [&](int symbol) { return dim.mentions(symbol); });
    });
  };
  std::vector<bool> settled(graph.values.size());
  for (ValueId id = 0; id < std::ssize(settled); ++id) settled[id] = graph.constant(id) != nullptr;
  for (const Node& node : graph.nodes) {
    bool is_settled = std::ranges::all_of(node.inputs, [&](ValueId id) { return settled[id]; }) &&
                      find_op(node.op).describe_fault == nullptr;
    for (const Attribute& attribute : node.attributes) {
      if (const auto* dims = std::get_if<Dims>(&attribute.value)) is_settled &= !changes(*dims);
    }
    for (const ValueId output : node.outputs) settled[output] = is_settled;
  }
  return settled;
}

}  // namespace tael
