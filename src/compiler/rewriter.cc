#include "compiler/rewriter.h"

#include <cstring>
#include <numeric>
#include <utility>

#include "compiler/passes.h"
#include "ops/map.h"
#include "ops/movement.h"

namespace tael {
namespace {

std::optional<double> as_number(DType dtype, const void* element) {
  if (is_half(dtype)) return std::nullopt;
  return visit_number(dtype, [&]<class T>(T number) {
    std::memcpy(&number, element, sizeof number);
    return static_cast<double>(number);
  });
}

}  // namespace

void Rewriter::apply(Graph& graph, Rule rule) {
  Rewriter rewriter(graph);
  std::vector<ValueId> stand_in(graph.values.size());
  std::iota(stand_in.begin(), stand_in.end(), 0);
  for (Node& node : std::exchange(graph.nodes, {})) {
    for (ValueId& input : node.inputs) input = stand_in[input];
    if (const auto replacement = rule(rewriter, node)) {
      stand_in[node.outputs[0]] =
          rewriter.reshape(*replacement, Dims(graph.type(node.outputs[0]).dims));
    }
    graph.nodes.push_back(std::move(node));
  }
  for (Output& output : graph.outputs) output.value = stand_in[output.value];
  remove_dead_code(graph);
}

std::optional<Node> Rewriter::producer(ValueId value, std::string_view op) {
  producers_.resize(graph_.values.size(), -1);
  for (; indexed_ < std::ssize(graph_.nodes); ++indexed_) {
    for (const ValueId output : graph_.nodes[indexed_].outputs) producers_[output] = indexed_;
  }
  const int index = producers_[value];
  if (index < 0 || (!op.empty() && graph_.nodes[index].op != op)) return std::nullopt;
  return graph_.nodes[index];
}

ValueId Rewriter::repeat(Node node, std::vector<ValueId> inputs) {
  node.inputs = std::move(inputs);
  return add_node(graph_, std::move(node))[0];
}

ValueId Rewriter::reshape(ValueId x, const Dims& dims) {
  return graph_.type(x).dims == dims ? x : add_reshape(graph_, x, dims);
}

std::optional<SingleOperation> as_single_operation(const Graph& graph, const Node& node) {
  if (node.op != kMap.name) return std::nullopt;
  const auto& terms = node.get<Formula>("formula").terms;
  SingleOperation operation{terms.back().op, {}};
  for (const int32_t arg : std::span(terms.back().args).first(info(operation.op).arity)) {
    const Formula::Term& term = terms[arg];
    if (term.op == ScalarOp::Constant) {
      operation.operands.push_back({std::nullopt, as_number(term.dtype, &term.bits)});
    } else if (term.op == ScalarOp::Input) {
      const ValueId input = node.inputs[term.args[0]];
      const Tensor* constant = graph.constant(input);
      const bool is_scalar = constant != nullptr && constant->shape().elements() == 1;
      operation.operands.push_back(
          {input, is_scalar ? as_number(term.dtype, constant->view().data) : std::nullopt});
    } else {
      return std::nullopt;
    }
  }
  return operation;
}

}  // namespace tael
