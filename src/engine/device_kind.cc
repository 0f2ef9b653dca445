#include "engine/device_kind.h"

#include <algorithm>

#include "ops/half_operands.h"
#include "ops/matmul.h"

namespace tael {

bool may_use_bfloat_instructions(const Graph& graph, const Node& node) {
  return node.op == kLinear.name && graph.type(node.inputs[1]).dtype == DType::BF16 &&
         node.find(kHalfOperandsAttribute) != nullptr;
}

std::string device_kind(const Graph& graph, const Backend& backend) {
  const Device::Kind kind = backend.device().kind;
  const bool by_instructions =
      kind == Device::Kind::Cpu && std::ranges::any_of(graph.nodes, [&](const Node& node) {
        return may_use_bfloat_instructions(graph, node);
      });
  return by_instructions ? backend.description() : to_string(Device{kind});
}

}  // namespace tael
