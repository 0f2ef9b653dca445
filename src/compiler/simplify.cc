#include "compiler/simplify.h"

#include <algorithm>
#include <map>
#include <set>
#include <tuple>
#include <utility>

#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/convolution.h"
#include "ops/fold.h"
#include "ops/map.h"
#include "ops/matmul.h"
#include "ops/movement.h"

namespace tael {
namespace {

using Order = std::vector<int64_t>;

// Whether the transpose moves only axes of extent 1, and so leaves the elements in their order.
bool is_reshape(const Graph& graph, const Node& transpose) {
  Order moved = transpose.get<Order>("order");
  std::erase_if(moved,
                [&](int64_t axis) { return graph.type(transpose.inputs[0]).dims[axis] == 1; });
  return std::ranges::is_sorted(moved);
}

void join_with_producer(const Graph& graph, Node& node, const Node* producer) {
  const bool same_op = producer != nullptr && producer->op == node.op;
  if (node.op == kReshape.name && same_op) node.inputs = producer->inputs;
  if (node.op != kTranspose.name) return;
  if (same_op) {
    Order order = node.get<Order>("order");
    for (int64_t& axis : order) axis = producer->get<Order>("order")[axis];
    node.inputs = producer->inputs;
    node.set("order", order);
  }
  if (is_reshape(graph, node)) {
    node.op = kReshape.name;
    node.attributes = {{"dims", graph.type(node.outputs[0]).dims}};
  }
}

bool changes_nothing(const Graph& graph, const Node& node) {
  if (node.inputs.size() != 1 || graph.type(node.inputs[0]) != graph.type(node.outputs[0]))
    return false;
  if (node.op == kSlice.name) return node.get<int64_t>("step") == 1;
  if (node.op == kMap.name) return node.get<Formula>("formula").terms.back().op == ScalarOp::Input;
  return node.op == kReshape.name || node.op == kExpand.name || node.op == kConcat.name;
}

bool same_work(const Node& a, const Node& b) {
  return a.op == b.op && a.inputs == b.inputs &&
         std::ranges::equal(a.attributes, b.attributes, [](const Attribute& x, const Attribute& y) {
           return x.name == y.name && x.value == y.value;
         });
}

// For each value, the first constant of one element that equals it, or else the value itself.
std::vector<ValueId> first_equal_scalars(const Graph& graph) {
  std::map<std::tuple<DType, size_t, std::string_view>, ValueId> seen;
  std::vector<ValueId> first(graph.values.size());
  for (ValueId id = 0; id < std::ssize(first); ++id) {
    const Tensor* tensor = graph.constant(id);
    const bool is_scalar = tensor != nullptr && tensor->shape().elements() == 1;
    first[id] =
        is_scalar ? seen.try_emplace(
                            {tensor->dtype(), tensor->shape().rank(), tensor->buffer().text()}, id)
                        .first->second
                  : id;
  }
  return first;
}

}  // namespace

void fold_constants(Graph& graph) {
  const Uses uses(graph);
  std::vector<Node> kept;
  std::vector<bool> read_by_kept(graph.values.size());
  for (int index = 0; index < std::ssize(graph.nodes); ++index) {
    Node& node = graph.nodes[index];
    const bool folded = fold_if_constant(graph, node);
    for (const ValueId input : node.inputs) {
      read_by_kept[input] = read_by_kept[input] || !folded;
      // Dropping each spent constant at once keeps a large model from being held twice.
      if (!read_by_kept[input] && !uses.is_output(input) && uses.readers(input).back() == index)
        graph.values[input].constant.reset();
    }
    if (!folded) kept.push_back(std::move(node));
  }
  graph.nodes = std::move(kept);
}

void remove_redundant_nodes(Graph& graph) {
  const Uses uses(graph);
  std::vector<ValueId> stand_in = first_equal_scalars(graph);
  std::vector<std::vector<const Node*>> by_first_input(graph.values.size());

  for (Node& node : graph.nodes) {
    if (node.inputs.empty()) continue;
    for (ValueId& input : node.inputs) input = stand_in[input];
    const int producer = uses.producer(node.inputs[0]);
    join_with_producer(graph, node, producer == Uses::kNone ? nullptr : &graph.nodes[producer]);

    auto& siblings = by_first_input[node.inputs[0]];
    const auto twin =
        std::ranges::find_if(siblings, [&](const Node* other) { return same_work(node, *other); });
    if (changes_nothing(graph, node)) {
      stand_in[node.outputs[0]] = node.inputs[0];
    } else if (twin != siblings.end()) {
      for (size_t index = 0; index < node.outputs.size(); ++index)
        stand_in[node.outputs[index]] = (*twin)->outputs[index];
    } else {
      siblings.push_back(&node);
    }
  }
  for (Output& output : graph.outputs) output.value = stand_in[output.value];
  remove_dead_code(graph);
}

void hoist_reshapes_over_products(Graph& graph) {
  const Uses uses(graph);
  std::set<ValueId> windows;  // A product stays next to these, so that it can read them in place.
  for (Node& product : graph.nodes) {
    if (product.op == kUnfold.name) windows.insert(product.outputs[0]);
    if (product.op != kLinear.name || epilogue_of(product) != nullptr ||
        windows.contains(product.inputs[0]))
      continue;
    const int reader = uses.only_reader(product.outputs[0]);
    if (reader == Uses::kNone || graph.nodes[reader].op != kReshape.name) continue;
    Node& reshape = graph.nodes[reader];
    Dims dims = reshape.get<Dims>("dims");
    if (dims.empty() || dims.back() == 0 ||
        dims.back() != graph.type(product.outputs[0]).dims.back())
      continue;

    dims.back() = graph.type(product.inputs[0]).dims.back();
    const ValueId reshaped = graph.add_value({DType::F32, dims});
    reshape.inputs = {product.inputs[0]};
    reshape.set("dims", dims);
    product.inputs[0] = reshaped;
    product.outputs = std::exchange(reshape.outputs, {reshaped});
    std::swap(product, reshape);
    // The product now sits in the reshape's place, and meets this loop again with its new output.
  }
}

}  // namespace tael
