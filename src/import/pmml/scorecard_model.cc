#include <algorithm>

#include "import/pmml/arithmetic.h"
#include "import/pmml/expressions.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

// A characteristic is a tree of one level, whose leaves are its attributes.
struct Characteristic {
  Characteristic(Xml element, Scope& scope)
      : xml(element), attributes(element.children("Attribute")) {
    element.check(!attributes.empty(), "it has no Attribute");
    std::vector<BinaryTree::Branch> branches;
    for (const Xml attribute : attributes) {
      const Xml complex = attribute.child("ComplexPartialScore");
      points.push_back(complex ? scope.texts.number(evaluate_typed(complex, scope), complex)
                               : scope.graph.constant(attribute.number("partialScore")));
      branches.push_back({read_predicate_of(attribute, scope),
                          tree.add_leaf(static_cast<int32_t>(branches.size()))});
    }
    tree.root = tree.add_choice(std::move(branches), std::nullopt,
                                tree.add_leaf(BinaryTree::kNoResult), scope.graph);
    reached = leaf_reached(tree, attributes.size(), scope.graph);
  }

  Xml xml;
  std::vector<Xml> attributes;
  Scalars points;
  BinaryTree tree;
  Scalar reached{};
};

// Empty unless all are constants.
std::vector<double> constants_of(const Scalars& scalars, const ScalarGraph& graph) {
  std::vector<double> values;
  for (const Scalar x : scalars) {
    if (!graph.constant_value(x)) return {};
    values.push_back(*graph.constant_value(x));
  }
  return values;
}

Scalar of_attribute_reached(const Characteristic& characteristic, const Scalars& values,
                            ScalarGraph& graph) {
  const std::vector<double> table = constants_of(values, graph);
  return table.empty() ? choose(graph, characteristic.reached, values)
                       : graph.pick(characteristic.reached, table);
}

// An attribute with no code of its own has that of its characteristic.
void add_reasons(Xml model, std::span<const Characteristic> characteristics, Prediction& prediction,
                 ScalarGraph& graph) {
  std::vector<std::string_view> codes;  // In the order of the file, which settles ties.
  std::map<std::string_view, Scalars> terms;
  for (const Characteristic& each : characteristics) {
    std::map<std::string_view, Scalars> excesses;  // By code and attribute.
    for (size_t i = 0; i < each.attributes.size(); ++i) {
      const std::string_view code =
          each.attributes[i].get("reasonCode", each.xml.get("reasonCode", ""));
      if (code.empty()) continue;
      const Xml holder = each.xml.find("baselineScore") ? each.xml : model;
      each.xml.check(holder.find("baselineScore").has_value(),
                     "it has reason codes, but no baselineScore to measure them from");
      if (terms.try_emplace(code).second) codes.push_back(code);
      graph.spend(std::ssize(each.attributes));
      excesses.try_emplace(code, each.attributes.size(), graph.constant(0)).first->second[i] =
          graph.compute([](Expr a, Expr b) { return a - b; }, each.points[i],
                        holder.number("baselineScore"));
    }
    for (const auto& [code, values] : excesses)
      terms[code].push_back(of_attribute_reached(each, values, graph));
  }
  for (const std::string_view code : codes)
    prediction.reasons.emplace_back(code, sum(graph, terms[code]));
}

}  // namespace

Prediction read_scorecard(Xml model, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  if (is_classifier(model)) model.refuse_value("functionName");
  std::vector<Characteristic> characteristics;
  for (const Xml element : model.required_child("Characteristics").children("Characteristic"))
    characteristics.emplace_back(element, scope);

  std::vector<ValuedTree> trees;
  Scalars terms;
  for (const Characteristic& each : characteristics) {
    std::vector<double> points = constants_of(each.points, graph);
    if (points.empty())
      terms.push_back(of_attribute_reached(each, each.points, graph));
    else
      trees.push_back({each.tree, std::move(points)});
  }
  if (!trees.empty()) terms.push_back(sum_points(std::move(trees), graph));
  const Scalar total =
      sum(graph, {sum(graph, terms), graph.constant(model.number("initialScore", 0))});

  const std::string_view ranking = model.get("reasonCodeAlgorithm", "pointsBelow");
  if (ranking != "pointsBelow" && ranking != "pointsAbove")
    model.refuse_value("reasonCodeAlgorithm");
  Prediction prediction{.value = total,
                        .margins = {total},
                        .is_points = true,
                        .higher_is_worse = ranking == "pointsAbove"};
  if (model.find("useReasonCodes") != "false")
    add_reasons(model, characteristics, prediction, graph);
  return prediction;
}

}  // namespace tael::pmml
