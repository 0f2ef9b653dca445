#include <algorithm>
#include <cmath>

#include "import/pmml/arithmetic.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

// The categories of one field are one term, which is 0 for any other value and for a missing one.
WeightedSum read_table(Xml table, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  WeightedSum total{table.number("intercept")};
  std::map<Scalar, std::map<double, double>> categories;
  for (const Xml term : table.children()) {
    const double coefficient = term.number("coefficient");
    if (term.name() == "NumericPredictor") {
      Scalar x = scope.texts.number(scope.field(term.get("name"), term), term);
      if (const double exponent = term.number("exponent", 1); exponent != 1)
        x = graph.compute([](Expr a, Expr b) { return unless_missing(a, power(a, b)); }, x,
                          exponent);
      total.weights[x] += coefficient;
    } else if (term.name() == "CategoricalPredictor") {
      const Term x = scope.field(term.get("name"), term);
      const double value = scope.texts.value_of(x, term.get("value"), term);
      if (!std::isnan(value)) categories[x.scalar][value] += coefficient;
    } else if (term.name() == "PredictorTerm") {
      Scalars factors;
      for (const Xml factor : term.children("FieldRef"))
        factors.push_back(scope.texts.number(scope.field(factor.get("field"), factor), factor));
      term.check(!factors.empty(), "it has no FieldRef");
      total.weights[fold(graph, factors, [](Expr a, Expr b) { return a * b; })] += coefficient;
    } else {
      term.refuse("this predictor");
    }
  }
  for (const auto& [x, coefficients] : categories)
    total.weights[look_up(graph, x, coefficients, 0, 0)] += 1;
  return total;
}

Scalar normalized(Xml model, std::string_view method, Scalar sum, ScalarGraph& graph) {
  if (method == "none") return sum;
  if (method == "exp") return graph.compute([](Expr y) { return exp(y); }, sum);
  const std::optional<Scalar> result =
      to_probability(graph, method == "softmax" ? "logit" : method, sum);
  if (!result) model.refuse_value("normalizationMethod");
  return *result;
}

// The probability of each table's class, in the order of the tables.
Scalars table_probabilities(Xml model, std::string_view method, bool is_ordinal, Scalars sums,
                            ScalarGraph& graph) {
  if (method == "simplemax") return shares(graph, sums);
  for (Scalar& each : sums) each = normalized(model, method, each, graph);
  // One class against the rest, as scikit-learn's converters have written it.
  if (!is_ordinal && method != "none") return shares(graph, sums);
  sums.pop_back();
  if (is_ordinal) return from_cumulative(sums, graph);
  sums.push_back(graph.compute([](Expr p) { return p.like(1) - p; }, sum(graph, sums)));
  return sums;
}

}  // namespace

Prediction read_regression(Xml model, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  const std::string_view method = model.get("normalizationMethod", "none");
  const std::vector<Xml> tables = model.children("RegressionTable");
  std::vector<WeightedSum> terms;
  for (const Xml table : tables) terms.push_back(read_table(table, scope));
  const Scalars sums = weighted_sums(graph, terms);
  if (!is_classifier(model)) {
    model.check(tables.size() == 1, "expected one RegressionTable, but found {}", tables.size());
    return {.value = normalized(model, method, sums[0], graph), .margins = sums};
  }

  Classes classes(model, scope.reading);
  std::vector<int32_t> places;
  for (const Xml table : tables)
    places.push_back(classes.place_of(table.get("targetCategory"), table));
  const bool is_pair = classes.size() == 2 && method != "softmax" && method != "simplemax";
  model.check(std::set(places.begin(), places.end()).size() == places.size() &&
                  (tables.size() >= 2 || (is_pair && tables.size() == 1)),
              "it needs one RegressionTable for each class");
  if (is_pair) {
    // One table gives its class's probability. The other is empty, or holds Spark's threshold.
    const size_t used = terms[0].weights.empty() && !terms.back().weights.empty() ? 1 : 0;
    const Scalar probability =
        method == "none"
            ? graph.compute([](Expr y) { return minimum(maximum(y, y.like(0)), y.like(1)); },
                            sums[used])
            : normalized(model, method, sums[used], graph);
    return two_classes(std::move(classes), places[used], probability,
                       method == "logit" ? std::optional(sums[used]) : std::nullopt, graph);
  }
  const auto by_class = [&](const Scalars& by_table, double otherwise) {
    Scalars all(classes.size(), graph.constant(otherwise));
    for (size_t i = 0; i < places.size(); ++i) all[places[i]] = by_table[i];
    return all;
  };
  if (method == "softmax") return softmax_classes(classes, by_class(sums, -kInfinity), graph);
  const bool is_ordinal = classes.field().find("optype") == "ordinal";
  return classification(
      classes, by_class(table_probabilities(model, method, is_ordinal, sums, graph), 0), graph);
}

}  // namespace tael::pmml
