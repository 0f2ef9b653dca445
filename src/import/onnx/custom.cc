#include "import/onnx/custom.h"

#include "base/strings.h"
#include "ops/custom.h"

namespace tael::onnx {
namespace {

std::vector<std::string> attribute_names(const TaelOp& op) {
  std::vector<std::string> names;
  for (const char* const* name = op.attributes; name && *name; ++name) names.emplace_back(*name);
  return names;
}

}  // namespace

std::string attributes_of(const TaelOp& op) { return join(attribute_names(op), " "); }

Operands lower_custom(const TaelOp& op, const Layer& layer) {
  std::vector<ValueId> inputs;
  for (const Operand& input : layer.inputs()) inputs.push_back(input.id());
  for (const std::string& name : attribute_names(op))
    inputs.push_back(layer.as_constant(name).id());
  Operands results;
  for (const ValueId output :
       add_custom(layer.graph(), op, inputs, std::ssize(layer.node().outputs)))
    results.push_back(layer.builder().adopt(output));
  return results;
}

}  // namespace tael::onnx
