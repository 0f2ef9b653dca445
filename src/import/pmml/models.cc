#include "import/pmml/models.h"

#include <algorithm>

#include "import/pmml/arithmetic.h"
#include "import/pmml/treatments.h"

namespace tael::pmml {
namespace {

Prediction read_by_kind(Xml model, Scope& scope, std::map<std::string_view, Prediction>& segments) {
  const std::string_view kind = model.name();
  if (kind == "RegressionModel") return read_regression(model, scope);
  if (kind == "GeneralRegressionModel") return read_general_regression(model, scope);
  if (kind == "NeuralNetwork") return read_neural_network(model, scope);
  if (kind == "Scorecard") return read_scorecard(model, scope);
  if (kind == "TreeModel") return read_tree_model(model, scope);
  if (kind == "MiningModel") return read_mining_model(model, scope, segments);
  model.reject(
      "this kind of model is not supported. Tael reads RegressionModel, GeneralRegressionModel, "
      "Scorecard, TreeModel, NeuralNetwork and MiningModel",
      ErrorCode::Unsupported);
}

void finish_number(Xml target, Prediction& prediction, ScalarGraph& graph) {
  const Scalar raw = prediction.value;
  Scalar& value = prediction.value;
  if (target.find("min") || target.find("max")) {
    value = graph.compute([](Expr x, Expr a, Expr b) { return minimum(maximum(x, a), b); }, value,
                          target.number("min", -kInfinity), target.number("max", kInfinity));
  }
  const double factor = target.number("rescaleFactor", 1);
  if (target.find("rescaleFactor") || target.find("rescaleConstant")) {
    const bool is_present = graph.is_present(value);
    value = graph.compute([](Expr x, Expr a, Expr b) { return x * a + b; }, value, factor,
                          target.number("rescaleConstant", 0));
    if (is_present && factor != 0) graph.present(value);
  }
  if (const std::optional<std::string_view> cut = target.find("castInteger")) {
    if (cut != "round" && cut != "ceiling" && cut != "floor") target.refuse_value("castInteger");
    value = graph.compute(cut == "round"   ? round_half_up
                          : cut == "floor" ? round_down
                                           : static_cast<Expr (*)(Expr)>(round_up),
                          value);
  }
  const std::optional<double> otherwise = target.child("TargetValue").find_number("defaultValue");
  if (otherwise) value = or_else(graph, value, graph.constant(*otherwise));
  // With no link function before them, these steps are part of the margin.
  if (otherwise || prediction.margins == Scalars{raw}) prediction.margins = {value};
  if (factor < 0) prediction.higher_is_worse = !prediction.higher_is_worse;
  for (auto& [code, points] : prediction.reasons)
    points = graph.compute([](Expr x, Expr a) { return x * a; }, points, factor);
}

// Where a classifier gives no result, its classes have their prior probabilities.
void fall_back_on_priors(Xml target, Prediction& prediction, ScalarGraph& graph) {
  const std::vector<Xml> values = target.children("TargetValue");
  const auto has_prior = [](Xml value) { return value.find("priorProbability").has_value(); };
  if (std::ranges::none_of(values, has_prior)) return;
  std::vector<double> priors(prediction.classes.size());
  for (const Xml value : values)
    priors[prediction.classes.place_of(value.get("value"), value)] =
        value.number("priorProbability", 0);
  const auto likeliest = static_cast<double>(std::ranges::max_element(priors) - priors.begin());
  prediction.value = or_else(graph, prediction.value, graph.constant(likeliest));
  for (size_t i = 0; i < priors.size(); ++i) {
    const Scalar prior = graph.constant(priors[i]);
    prediction.probabilities[i] = or_else(graph, prediction.probabilities[i], prior);
    if (prediction.margins.empty()) continue;
    const auto margin = [&](Expr p) { return priors.size() == 2 ? log(p) - log1p(-p) : log(p); };
    prediction.margins[i] = or_else(graph, prediction.margins[i], graph.compute(margin, prior));
  }
}

}  // namespace

bool is_classifier(Xml model) {
  const std::string_view function = model.get("functionName");
  if (function != "classification" && function != "regression") model.refuse_value("functionName");
  return function == "classification";
}

void in_scope_of(Xml model, Scope& outer, bool is_outermost, FunctionRef<void(Scope&)> read) {
  model.check(model.find("isScorable") != "false", "it says that it is not for scoring");
  Scope treated(outer.reading, &outer);
  if (!is_outermost) treated.define_treated(model, false);
  Scope own(outer.reading, &treated);
  own.define_derived(model.child("LocalTransformations"));
  read(own);
}

Prediction read_model(Xml model, Scope& outer, bool is_outermost) {
  Prediction prediction;
  in_scope_of(model, outer, is_outermost, [&](Scope& scope) {
    std::map<std::string_view, Prediction> segments;
    prediction = read_by_kind(model, scope, segments);
    const std::vector<Xml> targets = model.child("Targets").children("Target");
    if (targets.size() > 1) targets[1].refuse("more than one target");
    if (!targets.empty() && prediction.probabilities.empty())
      finish_number(targets[0], prediction, scope.graph);
    else if (!targets.empty())
      fall_back_on_priors(targets[0], prediction, scope.graph);
    read_outputs(model, segments, prediction, scope);
  });
  return prediction;
}

Prediction classification(Classes classes, Scalars probabilities, ScalarGraph& graph) {
  const Scalar value = place_of_largest(graph, probabilities);
  return {value, std::move(classes), std::move(probabilities)};
}

Prediction two_classes(Classes classes, int32_t place, Scalar probability,
                       std::optional<Scalar> log_odds, ScalarGraph& graph) {
  Scalars probabilities(2, graph.compute([](Expr p) { return p.like(1) - p; }, probability));
  Scalars margins;
  if (log_odds) {
    margins.assign(2, graph.compute([](Expr m) { return -m; }, *log_odds));
    probabilities.assign(2, graph.compute(sigmoid, margins[0]));  // Exact where it is tiny.
    margins[place] = *log_odds;
  }
  probabilities[place] = probability;
  Prediction prediction = classification(std::move(classes), std::move(probabilities), graph);
  prediction.margins = std::move(margins);
  return prediction;
}

Prediction softmax_classes(Classes classes, Scalars margins, ScalarGraph& graph) {
  if (margins.size() == 2) {
    const Scalar odds = graph.compute([](Expr a, Expr b) { return b - a; }, margins[0], margins[1]);
    return two_classes(std::move(classes), 1, graph.compute(sigmoid, odds), odds, graph);
  }
  Prediction prediction = classification(std::move(classes), softmax(graph, margins), graph);
  prediction.margins = std::move(margins);
  return prediction;
}

Scalars from_cumulative(const Scalars& cumulative, ScalarGraph& graph) {
  Scalars probabilities;
  Scalar before = graph.constant(0);
  for (size_t i = 0; i <= cumulative.size(); ++i) {
    const Scalar up_to = i < cumulative.size() ? cumulative[i] : graph.constant(1);
    probabilities.push_back(graph.compute([](Expr a, Expr b) { return a - b; }, up_to, before));
    before = up_to;
  }
  return probabilities;
}

}  // namespace tael::pmml
