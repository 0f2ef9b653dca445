#include "import/onnx/parallel_scan.h"

#include <algorithm>

#include "import/onnx/body_pattern.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael::onnx {
namespace {

// The first turn's part. The builder does not take these nodes in, so it folds nothing that reads
// them, and all that depends on the turn shows as a node.
Operand opaque_step(Operand scanned) {
  Graph& graph = scanned.graph();
  const ValueId first = add_slice(graph, scanned.id(), scanned.rank() - 1, 0, 1);
  return {scanned.builder(),
          add_reshape(graph, first, part(scanned.dims(), 0, scanned.rank() - 1))};
}

}  // namespace

std::optional<Operands> scan_in_parallel(const Layer& scan, const Operands& carried,
                                         const Operands& scanned) {
  for (size_t at = 0; at < carried.size(); ++at)
    if (!match_body(scan, at, fmt::format("%{}", at))) return std::nullopt;

  // The body is lowered for one turn, which is left as dead code, and then copied for them all.
  Builder& builder = scan.builder();
  std::map<ValueId, Operand> for_all_turns;
  Operands arguments = carried;
  for (const Operand& input : scanned)
    for_all_turns.emplace(arguments.emplace_back(opaque_step(input)).id(), input);
  const size_t first = scan.graph().nodes.size();
  const Operands results = scan.inline_graph("body", arguments);
  if (!std::ranges::equal(carried, std::span(results).first(carried.size()), {}, &Operand::id,
                          &Operand::id))
    return std::nullopt;

  const Dim turns = scanned[0].dim(-1);
  const auto widened = [&](ValueId value) {
    const auto found = for_all_turns.find(value);
    return found != for_all_turns.end() ? found->second : unsqueeze({builder, value}, {-1});
  };
  for (size_t index = first, end = scan.graph().nodes.size(); index < end; ++index) {
    Node node = scan.graph().nodes[index];
    if (std::ranges::none_of(node.inputs, [&](ValueId id) { return for_all_turns.contains(id); }))
      continue;
    if (node.op != kMap.name && node.op != kReduce.name && node.op != kReshape.name)
      return std::nullopt;
    if (node.op == kReshape.name) node.set("dims", joined(node.get<Dims>("dims"), {turns}));
    Operands inputs;
    for (const ValueId input : node.inputs) inputs.push_back(widened(input));
    for_all_turns.emplace(node.outputs[0], builder.repeat(node, inputs)[0]);
  }
  Operands outputs;
  for (const Operand& result : std::span(results).subspan(carried.size()))
    outputs.push_back(expand(widened(result.id()), joined(result.dims(), {turns})));
  return outputs;
}

}  // namespace tael::onnx
