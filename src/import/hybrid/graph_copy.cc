#include "import/hybrid/graph_copy.h"

#include <algorithm>

#include "ops/op.h"

namespace tael::hybrid {
namespace {

constexpr ValueId kNotCopied = -1;

}  // namespace

GraphCopy::GraphCopy(const Graph& from, Graph& into)
    : from_(from), into_(into), copies_(from.values.size(), kNotCopied) {}

ValueId GraphCopy::operator[](ValueId original) {
  const Value& value = from_.values[original];
  if (copies_[original] == kNotCopied && value.constant)
    copies_[original] = into_.add_constant(*value.constant, value.name);
  return copies_[original];
}

void GraphCopy::copy_input(const Input& input) {
  check_model(std::ranges::count(into_.inputs, input.name, &Input::name) == 0,
              "both the forest and the network take an input named '{}'; say under \"inputs\" what "
              "feeds the network's",
              input.name);
  bind(input.value, into_.add_input(input.name, from_.type(input.value), input.columns));
}

void GraphCopy::copy_node(Node node) {
  for (ValueId& input : node.inputs) input = (*this)[input];
  const std::vector<ValueId> originals = node.outputs;
  const std::vector<ValueId> copies = add_node(into_, std::move(node));
  for (size_t i = 0; i < copies.size(); ++i) bind(originals[i], copies[i]);
}

}  // namespace tael::hybrid
