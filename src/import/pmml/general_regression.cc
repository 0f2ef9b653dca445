#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

// Each parameter multiplies a product of factors and covariates. With none, it is the intercept.
class Design {
 public:
  Design(Xml model, Scope& scope) : scope_(scope), graph_(scope.graph) {
    for (const Xml factor : model.child("FactorList").children("Predictor"))
      factors_[factor.get("name")] = factor;
    for (const Xml parameter : model.required_child("ParameterList").children("Parameter"))
      products_[parameter.get("name")];
    for (const Xml cell : model.child("PPMatrix").children("PPCell")) {
      if (cell.find("targetCategory")) cell.refuse("a design for each class");
      product_of(cell).push_back(read_cell(cell));
    }
  }

  void add_term(Xml cell, WeightedSum& total) {
    const Scalars& parts = product_of(cell);
    graph_.spend(std::ssize(parts));
    (parts.empty() ? total.intercept
                   : total.weights[fold(graph_, parts, [](Expr a, Expr b) { return a * b; })]) +=
        cell.number("beta");
  }

 private:
  Scalars& product_of(Xml cell) {
    const auto found = products_.find(cell.get("parameterName"));
    cell.check(found != products_.end(), "there is no parameter {}",
               excerpt(cell.get("parameterName")));
    return found->second;
  }

  Scalar read_cell(Xml cell) {
    const std::string_view name = cell.get("predictorName");
    const Term x = scope_.field(name, cell);
    const auto factor = factors_.find(name);
    if (factor == factors_.end()) {
      const Scalar base = scope_.texts.number(x, cell);
      const double exponent = cell.number("value");
      if (exponent == 1) return base;
      return graph_.compute([](Expr a, Expr b) { return unless_missing(a, power(a, b)); }, base,
                            exponent);
    }
    const double value = scope_.texts.value_of(x, cell.get("value"), cell);
    cell.check(!std::isnan(value), "its value is not one of the factor's");
    if (!factor->second.child("Matrix"))
      return look_up(graph_, x.scalar, {{value, 1}}, 0, kMissing);
    return look_up(graph_, x.scalar, contrasts(factor->second, x, value), kMissing, kMissing);
  }

  // A contrast matrix has a row for the category of the row, and a column for that of the cell.
  std::map<double, double> contrasts(Xml factor, const Term& x, double value) {
    std::vector<double> categories;
    for (const Xml category : factor.required_child("Categories").children("Category"))
      categories.push_back(scope_.texts.value_of(x, category.get("value"), category));
    const std::vector<Xml> rows = factor.child("Matrix").children("Array");
    if (rows.size() != categories.size()) factor.refuse("a matrix without a row for each category");
    const size_t column = std::ranges::find(categories, value) - categories.begin();
    std::map<double, double> table;
    for (size_t i = 0; i < rows.size(); ++i) {
      const std::vector<std::string> items = rows[i].items();
      graph_.spend(8 * std::ssize(items));
      rows[i].check(column < items.size() && !std::isnan(categories[i]),
                    "it lacks the column of a parameter");
      table[categories[i]] = rows[i].to_number(items[column]);
    }
    return table;
  }

  Scope& scope_;
  ScalarGraph& graph_;
  std::map<std::string_view, Xml> factors_;
  std::map<std::string_view, Scalars> products_;
};

// The field that one attribute names, or else the number that the other holds.
Scalar field_or_number(Xml model, const char* field, const char* number, double otherwise,
                       Scope& scope) {
  if (!model.find(field)) return scope.graph.constant(model.number(number, otherwise));
  return scope.texts.number(scope.field(model.get(field), model), model);
}

Scalar inverse_link(Xml model, Scalar y, ScalarGraph& graph) {
  std::string_view link = model.get("linkFunction");
  if ((link == "power" || link == "oddspower") && model.number("linkParameter") == 0)
    link = link == "power" ? "log" : "logit";
  if (link == "identity") return y;
  if (link == "log") return graph.compute([](Expr x) { return exp(x); }, y);
  if (link == "logc") return graph.compute([](Expr x) { return -expm1(x); }, y);
  if (link == "negbin") {
    return graph.compute([](Expr x, Expr c) { return x.like(1) / (c * expm1(-x)); }, y,
                         model.number("distParameter"));
  }
  if (link == "power") return graph.compute(power, y, 1 / model.number("linkParameter"));
  if (link == "oddspower") {
    const auto inverse = [](Expr x, Expr d) {
      return x.like(1) / (power(d * x + 1.0, x.like(-1) / d) + 1.0);
    };
    return graph.compute(inverse, y, model.number("linkParameter"));
  }
  const std::optional<Scalar> probability = to_probability(graph, link, y);
  if (!probability) model.refuse_value("linkFunction");
  return *probability;
}

// The class whose probability a binomial model gives, where its parameters name none.
int32_t modelled_class(Xml model, const Classes& classes) {
  const std::optional<std::string_view> reference = model.find("targetReferenceCategory");
  model.check(reference.has_value(), "it does not say which class its parameters are for");
  return 1 - classes.place_of(*reference, model);
}

}  // namespace

Prediction read_general_regression(Xml model, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  const std::string_view type = model.get("modelType");
  const bool is_linear = type == "regression" || type == "generalLinear";
  const bool is_ordinal = type == "ordinalMultinomial";
  const bool is_multinomial = type == "multinomialLogistic";
  if (!is_linear && !is_ordinal && !is_multinomial && type != "generalizedLinear")
    model.refuse_value("modelType");
  const bool classifies = is_classifier(model);
  model.check(classifies ? !is_linear : !is_ordinal && !is_multinomial,
              "its modelType does not suit its functionName");
  const Classes classes = classifies ? Classes(model, scope.reading) : Classes();

  // A sum for each class, and a last one of the parameters that name no class.
  Design design(model, scope);
  std::vector<WeightedSum> terms(classes.size() + 1);
  std::set<int32_t> named;
  for (const Xml cell : model.required_child("ParamMatrix").children("PCell")) {
    const bool has_class = classifies && cell.find("targetCategory");
    const int32_t place =
        has_class ? classes.place_of(cell.get("targetCategory"), cell) : classes.size();
    if (has_class) named.insert(place);
    design.add_term(cell, terms[place]);
  }
  Scalars sums = weighted_sums(graph, terms);
  Scalar shared = sums.back();
  sums.pop_back();
  if (!is_linear && !is_multinomial)
    shared =
        sum(graph, {shared, field_or_number(model, "offsetVariable", "offsetValue", 0, scope)});
  const auto with_shared = [&](int32_t place) { return sum(graph, {sums[place], shared}); };

  if (!classifies) {
    if (is_linear) return {.value = shared, .margins = {shared}};
    Scalar mean = inverse_link(model, shared, graph);
    const Scalar trials = field_or_number(model, "trialsVariable", "trialsValue", 1, scope);
    if (graph.constant_value(trials) != 1)
      mean = graph.compute([](Expr a, Expr b) { return a * b; }, mean, trials);
    return {.value = mean, .margins = {shared}};
  }
  if (is_ordinal) {
    Scalars cumulative;
    for (int32_t place = 0; place + 1 < classes.size(); ++place) {
      model.check(named.contains(place), "it has no intercept for the class {}",
                  excerpt(classes.names()[place]));
      const std::optional<Scalar> up_to =
          to_probability(graph, model.get("cumulativeLink"), with_shared(place));
      if (!up_to) model.refuse_value("cumulativeLink");
      cumulative.push_back(*up_to);
    }
    return classification(classes, from_cumulative(cumulative, graph), graph);
  }
  if (named.empty() && classes.size() == 2) named = {modelled_class(model, classes)};
  if (is_multinomial) {
    for (const int32_t place : named) sums[place] = with_shared(place);
    return softmax_classes(classes, sums, graph);
  }
  model.check(classes.size() == 2 && named.size() == 1,
              "it needs two classes, and parameters for one of them");
  const Scalar margin = with_shared(*named.begin());
  const bool is_logit = model.find("linkFunction") == "logit";
  return two_classes(classes, *named.begin(), inverse_link(model, margin, graph),
                     is_logit ? std::optional(margin) : std::nullopt, graph);
}

}  // namespace tael::pmml
