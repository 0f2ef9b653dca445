#include "import/onnx/lower.h"

#include <algorithm>
#include <deque>
#include <set>

#include "import/onnx/custom.h"
#include "import/onnx/operators.h"
#include "import/onnx/refusals.h"
#include "ops/convolution.h"
#include "ops/custom_library.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/range.h"

namespace tael::onnx {
namespace {

constexpr int kMaxNesting = 64;
constexpr int64_t kMaxLayers = 1 << 20;

bool only_arranges(const Node& node) {
  for (const OpDef* op :
       {&kMap, &kReshape, &kTranspose, &kSlice, &kExpand, &kConcat, &kRange, &kUnfold})
    if (node.op == op->name) return true;
  return false;
}

// What the nodes of one graph or function can see.
struct Scope {
  Names& names;
  const Scope* outer = nullptr;
  const Opsets& opsets;
  const std::map<std::string, const AttributeDef*>& arguments;
  int depth = 0;

  std::optional<Operand> find(const std::string& name) const {
    if (const auto found = names.find(name); found != names.end()) return found->second;
    return outer ? outer->find(name) : std::nullopt;
  }

  // Null for a reference to an attribute that the function's caller left out.
  const AttributeDef* resolve(const AttributeDef& attribute) const {
    if (attribute.reference.empty()) return &attribute;
    const auto found = arguments.find(attribute.reference);
    return found == arguments.end() ? nullptr : found->second;
  }
};

class Lowering {
 public:
  Lowering(const ModelDef& model, Builder& builder) : model_(model), builder_(builder) {}

  // Returns the graph's outputs. Some converters write nodes out of order, so each waits for its
  // inputs.
  Operands lower_graph(const GraphDef& graph, const Scope& scope) {
    check_model(scope.depth <= kMaxNesting, "functions or branches nest without end");
    for (const auto& [name, tensor] : graph.initializers)
      scope.names.insert_or_assign(name, widen(builder_.constant(tensor, name)));

    std::multimap<std::string, const NodeDef*> waiting;
    for (const NodeDef& next : graph.nodes) {
      for (std::deque<const NodeDef*> ready{&next}; !ready.empty(); ready.pop_front()) {
        const NodeDef& node = *ready.front();
        const auto absent = std::ranges::find_if(node.inputs, [&](const std::string& name) {
          return !name.empty() && !scope.find(name);
        });
        if (absent != node.inputs.end()) {
          waiting.emplace(*absent, &node);
          continue;
        }
        lower_node(node, scope);
        for (const std::string& name : node.outputs)
          while (const auto woken = waiting.extract(name)) ready.push_back(woken.mapped());
      }
    }
    if (!waiting.empty()) {
      const auto& [name, node] = *waiting.begin();
      fail(ErrorCode::InvalidModel, "{} reads '{}', which nothing makes", describe(*node), name);
    }

    Operands outputs;
    for (const PortDef& output : graph.outputs) {
      const std::optional<Operand> value = scope.find(output.name);
      check_model(value.has_value(), "nothing makes the output '{}'", output.name);
      outputs.push_back(*value);
    }
    return outputs;
  }

 private:
  class Place final : public Surroundings {
   public:
    Place(Lowering& lowering, const Scope& scope) : lowering_(lowering), scope_(scope) {}

    std::optional<Operand> find(const std::string& name) const override {
      return scope_.find(name);
    }

    Operands lower_nested(const GraphDef& graph, const Operands& inputs) const override {
      check_model(graph.inputs.size() == inputs.size(), "its body does not fit its inputs");
      Names names;
      for (size_t at = 0; at < inputs.size(); ++at)
        names.emplace(graph.inputs[at].name, inputs[at]);
      return lowering_.lower_graph(
          graph, {names, &scope_, scope_.opsets, scope_.arguments, scope_.depth + 1});
    }

   private:
    Lowering& lowering_;
    const Scope& scope_;
  };

  static std::string name_of(const NodeDef& node) {
    return node.name.empty() && !node.outputs.empty() ? node.outputs[0] : node.name;
  }
  static std::string describe(const NodeDef& node) {
    return fmt::format("{} '{}'", node.type, name_of(node));
  }

  void lower_node(const NodeDef& node, const Scope& scope) {
    check_model(++layers_ <= kMaxLayers, "the model unfolds to over {} layers", kMaxLayers);
    at_place(describe(node), [&] {
      const FunctionDef* function = model_.find_function(node);
      const Operands results = function ? call(*function, node, scope) : apply(node, scope);
      for (size_t i = 0; i < node.outputs.size(); ++i) {
        const std::string& name = node.outputs[i];
        if (name.empty()) continue;
        refuse_if(i >= results.size(), fmt::format("its output {}", i));
        check_model(scope.names.emplace(name, results[i]).second, "'{}' is made twice", name);
        std::string& value_name = builder_.graph().values[results[i].id()].name;
        if (value_name.empty()) value_name = name;
      }
    });
  }

  Operands call(const FunctionDef& function, const NodeDef& node, const Scope& scope) {
    check_model(node.inputs.size() <= function.body.inputs.size(), "it has too many inputs");
    Names names;
    std::set<std::string> left_out;
    for (size_t i = 0; i < function.body.inputs.size(); ++i) {
      const std::string& formal = function.body.inputs[i].name;
      if (i < node.inputs.size() && !node.inputs[i].empty()) {
        names.emplace(formal, *scope.find(node.inputs[i]));
      } else {
        left_out.insert(formal);
      }
    }
    GraphDef body = function.body;
    for (NodeDef& inner : body.nodes)
      for (std::string& input : inner.inputs)
        if (left_out.contains(input)) input.clear();

    std::map<std::string, const AttributeDef*> arguments;
    for (const AttributeDef& fallback : function.defaults) arguments[fallback.name] = &fallback;
    for (const AttributeDef& given : node.attributes)
      if (const AttributeDef* value = scope.resolve(given)) arguments[given.name] = value;
    return lower_graph(body, {names, nullptr, function.opsets, arguments, scope.depth + 1});
  }

  Operands apply(const NodeDef& node, const Scope& scope) {
    const Operator* op = find_operator(node.domain, node.type);
    const TaelOp* custom = op ? nullptr : find_custom_op(full_type(node));
    if (!op && !custom) refuse_operator(node);
    const Place place(*this, scope);
    const Layer layer =
        bind(op ? std::string(op->attributes) : attributes_of(*custom), node, scope, place);
    const size_t first_node = builder_.graph().nodes.size();
    const int64_t layers_before = layers_;
    Operands results = op ? op->apply(layer) : lower_custom(*custom, layer);
    // The layers of a graph that was inlined have been credited themselves.
    if (layers_ == layers_before) credit(node, first_node);
    return results;
  }

  Layer bind(const std::string& understood, const NodeDef& node, const Scope& scope,
             const Place& place) {
    const auto opset = scope.opsets.find(node.domain);
    check_model(opset != scope.opsets.end(), "the model does not say which opset it uses");
    std::vector<std::optional<Operand>> inputs;
    inputs.reserve(node.inputs.size());
    for (const std::string& name : node.inputs)
      inputs.push_back(name.empty() ? std::nullopt : scope.find(name));
    std::vector<const AttributeDef*> attributes;
    for (const AttributeDef& attribute : node.attributes) {
      if ((" " + understood + " ").find(" " + attribute.name + " ") == std::string::npos) {
        fail(ErrorCode::Unsupported, "the attribute '{}' of opset {} is not supported",
             attribute.name, opset->second);
      }
      attributes.push_back(scope.resolve(attribute));
    }
    return {builder_, place, node, opset->second, std::move(inputs), std::move(attributes)};
  }

  // Names the nodes that a layer became, and lists the layer on the one that does its work.
  void credit(const NodeDef& layer, size_t first_node) {
    Graph& graph = builder_.graph();
    if (layer.type != "Constant") graph.source_layers.push_back({name_of(layer), layer.type});
    const std::span<Node> nodes = std::span(graph.nodes).subspan(first_node);
    if (nodes.empty()) return;
    for (Node& node : nodes) node.name = name_of(layer);
    auto main = std::ranges::find_if_not(nodes, only_arranges);
    if (main == nodes.end() && nodes.size() > 1 && nodes.back().op == kExpand.name) main -= 2;
    std::vector<std::string>& layers = (main == nodes.end() ? nodes.back() : *main).layers;
    if (layers.empty()) layers = {layer.type};
  }

  const ModelDef& model_;
  Builder& builder_;
  int64_t layers_ = 0;
};

}  // namespace

void lower_model(const ModelDef& model, Builder& builder, Names& names) {
  Lowering(model, builder).lower_graph(model.graph, {names, nullptr, model.opsets, {}});
  std::erase_if(names, [](const auto& entry) { return entry.second.stand_in() != nullptr; });
  for (const PortDef& output : model.graph.outputs) {
    if (!names.contains(output.name))
      fail(ErrorCode::Unsupported, "output '{}': only tensors are supported as outputs",
           output.name);
  }
}

}  // namespace tael::onnx
