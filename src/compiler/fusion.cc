#include <algorithm>

#include "compiler/passes.h"
#include "compiler/uses.h"
#include "ops/epilogue.h"
#include "ops/map.h"
#include "ops/matmul.h"

namespace tael {
namespace {

// Past these sizes a fused formula no longer stays in registers or in the L1 cache.
constexpr size_t kMostInputs = 12;
constexpr size_t kMostTerms = 128;

// Writes a formula over a graph's values, and lists those that it reads.
class FormulaWriter {
 public:
  explicit FormulaWriter(const Graph& graph) : graph_(graph) {}

  Expr read(ValueId value) {
    const auto index = std::ranges::find(inputs_, value) - inputs_.begin();
    if (index == std::ssize(inputs_)) inputs_.push_back(value);
    return Expr::input(formula_, static_cast<int>(index), graph_.type(value).dtype);
  }

  // The Map's formula, with operand(value) for each of its inputs.
  Expr write(const Node& map, FunctionRef<Expr(ValueId)> operand) {
    std::vector<Expr> operands;
    operands.reserve(map.inputs.size());
    for (const ValueId input : map.inputs) operands.push_back(operand(input));
    return Expr::splice(formula_, map.get<Formula>("formula"), operands);
  }

  const std::vector<ValueId>& inputs() const { return inputs_; }

 private:
  const Graph& graph_;
  Formula formula_;
  std::vector<ValueId> inputs_;
};

void inline_scalars(const Graph& graph, Node& map) {
  // This input keeps the output's rank, whichever others go.
  const ValueId widest = *std::ranges::max_element(map.inputs, {}, [&](ValueId id) {
    return std::pair(graph.type(id).rank(), graph.constant(id) == nullptr);
  });
  FormulaWriter writer(graph);
  const Expr anchor = writer.read(widest);
  const Expr result = writer.write(map, [&](ValueId input) {
    const Tensor* scalar = graph.constant(input);
    const bool inlined = input != widest && scalar != nullptr && scalar->shape().elements() == 1 &&
                         (is_float(scalar->dtype()) || is_integer(scalar->dtype()));
    return inlined ? anchor.constant(scalar->dtype(), scalar->view().data) : writer.read(input);
  });
  map.set("formula", result.finish());
  map.inputs = writer.inputs();
}

bool merge_maps(const Graph& graph, const Node& first, Node& second) {
  const ValueId between = first.outputs[0];
  // Where the second broadcasts the first's result, merging would compute it many times.
  if (graph.type(between).dims != graph.type(second.outputs[0]).dims) return false;
  FormulaWriter writer(graph);
  const Expr inner = writer.write(first, [&](ValueId input) { return writer.read(input); });
  Formula merged =
      writer
          .write(second,
                 [&](ValueId input) { return input == between ? inner : writer.read(input); })
          .finish();
  if (writer.inputs().size() > kMostInputs || merged.terms.size() > kMostTerms) return false;
  second.set("formula", std::move(merged));
  second.inputs = writer.inputs();
  absorb_layers(second, first);
  return true;
}

// Rewrites `map` as `linear` with an epilogue.
void attach_epilogue(Graph& graph, const Node& linear, Node& map) {
  const TensorType type = graph.type(linear.outputs[0]);
  if (graph.type(map.outputs[0]) != type) return;
  const TensorType line{DType::F32, {type.dims.back()}};

  FormulaWriter writer(graph);
  writer.read(linear.outputs[0]);
  Node fused{linear.op, linear.inputs, linear.attributes, map.outputs, map.name, map.layers};
  fused.set("epilogue",
            writer.write(map, [&](ValueId input) { return writer.read(input); }).finish());
  for (ValueId extra : std::span(writer.inputs()).subspan(1)) {
    const Tensor* constant = graph.constant(extra);
    const int64_t columns = line.dims[0].constant();
    if (constant != nullptr && constant->shape().rank() > 1 &&
        constant->shape().elements() == columns && graph.type(extra).dims.back() == columns) {
      extra = graph.add_constant(constant->reshaped({columns}));
    }
    if (graph.type(extra) != type && graph.type(extra) != line) return;
    fused.inputs.push_back(extra);
  }
  absorb_layers(fused, linear);
  map = std::move(fused);
}

// The Map that alone reads the node's result, or null.
Node* following_map(Graph& graph, const Uses& uses, const Node& node) {
  const int reader = uses.only_reader(node.outputs[0]);
  return reader != Uses::kNone && graph.nodes[reader].op == kMap.name ? &graph.nodes[reader]
                                                                      : nullptr;
}

}  // namespace

void fuse(Graph& graph) {
  for (Node& node : graph.nodes) {
    if (node.op == kMap.name) inline_scalars(graph, node);
  }
  // A value that two Maps read can be fused once those two have merged, hence the rounds.
  for (bool merged = true; merged; remove_dead_code(graph)) {
    merged = false;
    const Uses uses(graph);
    for (const Node& node : graph.nodes) {
      if (node.op != kMap.name) continue;
      if (Node* next = following_map(graph, uses, node)) merged |= merge_maps(graph, node, *next);
    }
  }
  const Uses uses(graph);
  for (const Node& node : graph.nodes) {
    if (!takes_epilogue(node) || epilogue_of(node) != nullptr) continue;
    if (Node* next = following_map(graph, uses, node)) attach_epilogue(graph, node, *next);
  }
  remove_dead_code(graph);
}

}  // namespace tael
