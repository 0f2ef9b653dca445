#include <numbers>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/expressions.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

constexpr std::pair<std::string_view, Expr (*)(Expr)> kActivations[] = {
    {"logistic", sigmoid},
    {"tanh", tanh},
    {"exponential", exp},
    {"reciprocal", [](Expr z) { return z.like(1) / z; }},
    {"square", [](Expr z) { return z * z; }},
    {"Gauss", [](Expr z) { return exp(-(z * z)); }},
    {"sine", [](Expr z) { return Expr::apply(ScalarOp::Sin, z); }},
    {"cosine", [](Expr z) { return Expr::apply(ScalarOp::Cos, z); }},
    {"Elliott", [](Expr z) { return z / (abs(z) + 1.0); }},
    {"arctan", [](Expr z) { return arctangent(z) * (2 / std::numbers::pi); }},
    {"rectifier", [](Expr z) { return maximum(z, z.like(0)); }},
};

class Network {
 public:
  Network(Xml model, Scope& scope) : model_(model), graph_(scope.graph) {
    for (const Xml input : model.required_child("NeuralInputs").children("NeuralInput")) {
      const Term term = evaluate_typed(input.required_child("DerivedField"), scope);
      neurons_[input.get("id")] = scope.texts.number(term, input);
    }
    for (const Xml layer : model.children("NeuralLayer")) add_layer(layer);
  }

  // The value of the neuron that this attribute names.
  Scalar neuron(Xml element, const char* attribute) const {
    const auto found = neurons_.find(element.get(attribute));
    element.check(found != neurons_.end(), "no earlier neuron is called {}",
                  excerpt(element.get(attribute)));
    return found->second;
  }

 private:
  // A layer has the network's settings unless it has its own.
  Xml holder_of(Xml layer, const char* setting) const {
    return layer.find(setting) ? layer : model_;
  }

  Scalar activate(Xml layer, Scalar z) {
    const Xml holder = holder_of(layer, "activationFunction");
    const std::string_view name = holder.get("activationFunction");
    if (name == "identity") return z;
    if (name == "threshold") {
      return graph_.compute([](Expr x, Expr cut) { return unless_missing(x, x > cut); }, z,
                            holder_of(layer, "threshold").number("threshold", 0));
    }
    for (const auto& [known, activation] : kActivations) {
      if (known == name) return graph_.compute(activation, z);
    }
    holder.refuse_value("activationFunction");
  }

  void add_layer(Xml layer) {
    const std::vector<Xml> members = layer.children("Neuron");
    layer.check(!members.empty(), "it has no Neuron");
    std::vector<WeightedSum> sums;
    for (const Xml member : members) {
      WeightedSum& total = sums.emplace_back(WeightedSum{member.number("bias", 0)});
      for (const Xml link : member.children("Con"))
        total.weights[neuron(link, "from")] += link.number("weight");
    }
    Scalars values = weighted_sums(graph_, sums);
    for (Scalar& value : values) value = activate(layer, value);
    const Xml holder = holder_of(layer, "normalizationMethod");
    const std::string_view method = holder.get("normalizationMethod", "none");
    if (method == "softmax")
      values = softmax(graph_, values);
    else if (method == "simplemax")
      values = shares(graph_, values);
    else if (method != "none")
      holder.refuse_value("normalizationMethod");
    for (size_t i = 0; i < members.size(); ++i) neurons_[members[i].get("id")] = values[i];
  }

  Xml model_;
  ScalarGraph& graph_;
  std::map<std::string_view, Scalar> neurons_;
};

}  // namespace

// An output says how the target was encoded for training, so scoring undoes that.
Prediction read_neural_network(Xml model, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  const Network network(model, scope);
  const std::vector<Xml> outputs = model.required_child("NeuralOutputs").children("NeuralOutput");
  if (!is_classifier(model)) {
    if (outputs.size() != 1) model.refuse("a number of targets other than one");
    const Xml encoding = outputs[0].required_child("DerivedField");
    Scalar value = network.neuron(outputs[0], "outputNeuron");
    const Xml field = encoding.child("FieldRef");
    if (encoding.child("NormContinuous"))
      value = invert_normalization(encoding.child("NormContinuous"), value, graph);
    else if (!field || !scope.reading.data_fields.contains(field.get("field")))
      encoding.refuse("this encoding of the target");
    return {.value = value, .margins = {value}};
  }
  Classes classes(model, scope.reading);
  std::map<int32_t, Scalar> given;
  for (const Xml output : outputs) {
    const Xml norm = output.required_child("DerivedField").child("NormDiscrete");
    if (!norm) output.refuse("this encoding of the target");
    given[classes.place_of(norm.get("value"), norm)] = network.neuron(output, "outputNeuron");
  }
  model.check(!given.empty(), "it has no NeuralOutput");
  const auto [first_place, first] = *given.begin();
  if (classes.size() == 2 && given.size() == 1)
    return two_classes(classes, first_place, first, {}, graph);
  Scalars probabilities(classes.size(), missing_with(graph, graph.constant(0), first));
  for (const auto& [place, probability] : given) probabilities[place] = probability;
  return classification(std::move(classes), std::move(probabilities), graph);
}

}  // namespace tael::pmml
