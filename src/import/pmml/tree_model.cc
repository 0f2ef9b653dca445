#include <algorithm>
#include <numeric>

#include "import/document/scalars.h"
#include "import/pmml/arithmetic.h"
#include "import/pmml/models.h"

namespace tael::pmml {
namespace {

bool has_result(Xml node) { return node.find("score") || node.child("ScoreDistribution"); }

// What the node's ScoreDistributions give each class in one attribute. Empty if any lacks it.
std::vector<double> by_class(Xml node, const char* attribute, const Classes& classes) {
  std::vector<double> values;
  for (const Xml each : node.children("ScoreDistribution")) {
    if (!each.find(attribute)) return {};
    values.resize(classes.size());
    values[classes.place_of(each.get("value"), each)] = each.number(attribute);
  }
  return values;
}

// With no distribution, the node's own class is certain.
std::vector<double> probabilities_at(Xml node, const Classes& classes) {
  std::vector<double> values = by_class(node, "probability", classes);
  if (!values.empty()) return values;
  for (const char* attribute : {"recordCount", "confidence"}) {
    values = by_class(node, attribute, classes);
    const double total = std::accumulate(values.begin(), values.end(), 0.0);
    for (double& value : values) value /= total;
    if (total > 0) return values;
  }
  values.assign(classes.size(), 0);
  values[classes.place_of(node.get("score"), node)] = 1;
  return values;
}

int32_t class_at(Xml node, const Classes& classes) {
  if (node.find("score")) return classes.place_of(node.get("score"), node);
  const std::vector<double> values = probabilities_at(node, classes);
  return static_cast<int32_t>(std::ranges::max_element(values) - values.begin());
}

bool keeps_last_prediction(Xml model) {
  const std::string_view strategy = model.get("noTrueChildStrategy", "returnNullPrediction");
  if (strategy != "returnNullPrediction" && strategy != "returnLastPrediction")
    model.refuse_value("noTrueChildStrategy");
  return strategy == "returnLastPrediction";
}

std::vector<Xml> children_of(Xml node) {
  if (node.child("Regression") || node.child("DecisionTree")) node.refuse("a model within a node");
  return node.children("Node");
}

// The binary tree of a model in which each row ends at one node. Its leaves are numbered as `ends`.
class TreeReader {
 public:
  TreeReader(Xml model, Scope& scope)
      : scope_(scope),
        strategy_(model.get("missingValueStrategy", "none")),
        keeps_last_(keeps_last_prediction(model)) {
    // A regression has no classes to weigh, so those strategies give it no result.
    if (strategy_ == "weightedConfidence" || strategy_ == "aggregateNodes")
      strategy_ = "nullPrediction";
    if (strategy_ != "none" && strategy_ != "nullPrediction" && strategy_ != "lastPrediction" &&
        strategy_ != "defaultChild")
      model.refuse_value("missingValueStrategy");
    const Xml root = model.required_child("Node");
    no_result_ = tree.add_leaf(BinaryTree::kNoResult);
    tree.root = tree.add_choice({{read_predicate_of(root, scope), read(root)}}, std::nullopt,
                                no_result_, scope.graph);
  }

  BinaryTree tree;
  std::vector<Xml> ends;

 private:
  int32_t end_at(Xml node) {
    if (!has_result(node)) return no_result_;
    ends.push_back(node);
    return tree.add_leaf(static_cast<int32_t>(ends.size()) - 1);
  }

  int32_t read(Xml node) {
    const std::vector<Xml> children = children_of(node);
    if (children.empty()) return end_at(node);
    const int32_t own = keeps_last_ || strategy_ == "lastPrediction" ? end_at(node) : no_result_;
    std::optional<int32_t> if_unknown;
    if (strategy_ != "none") if_unknown = strategy_ == "lastPrediction" ? own : no_result_;
    const std::optional<std::string_view> wanted =
        strategy_ == "defaultChild" ? node.find("defaultChild") : std::nullopt;
    bool has_default = false;
    std::vector<BinaryTree::Branch> branches;
    for (const Xml child : children) {
      branches.push_back({read_predicate_of(child, scope_), read(child)});
      if (!wanted || child.find("id") != wanted) continue;
      if_unknown = branches.back().node;
      has_default = true;
    }
    if (wanted && !has_default) node.reject(fmt::format("it has no child {}", excerpt(*wanted)));
    return tree.add_choice(std::move(branches), if_unknown, keeps_last_ ? own : no_result_,
                           scope_.graph);
  }

  Scope& scope_;
  std::string_view strategy_;
  bool keeps_last_;
  int32_t no_result_ = 0;
};

std::vector<double> leaf_values(std::span<const Xml> ends, LeafValue kind, const Classes& classes,
                                ScalarGraph& graph) {
  graph.spend(std::ssize(ends) * classes.size());
  std::vector<double> values;
  for (const Xml node : ends) {
    if (kind == LeafValue::Score) {
      values.push_back(node.number("score"));
      continue;
    }
    std::vector<double> all(classes.size());
    if (kind == LeafValue::Vote)
      all[class_at(node, classes)] = 1;
    else
      all = probabilities_at(node, classes);
    values.insert(values.end(), all.end() - leaf_width(classes), all.end());
  }
  if (values.empty()) values.resize(leaf_width(classes));
  return values;
}

// Under weightedConfidence and aggregateNodes, a row whose test is unknown goes on to that child
// and to each later one that is not false. So every node is given the weight with which a row
// reaches it, and the classes add up over all the leaves.
class SeveralPaths {
 public:
  SeveralPaths(Xml model, const Classes& classes, Scope& scope)
      : classes_(classes),
        scope_(scope),
        graph_(scope.graph),
        counts_records_(model.find("missingValueStrategy") == "aggregateNodes"),
        keeps_last_(keeps_last_prediction(model)),
        sums_(classes.size()) {
    const Xml root = model.required_child("Node");
    const Scalar truth = read_predicate_of(root, scope).truth(graph_);
    visit(root, graph_.compute([](Expr t) { return t > kUnknown; }, truth));
  }

  Scalars probabilities() { return shares(graph_, weighted_sums(graph_, sums_)); }

 private:
  Scalar product(Scalar a, Scalar b) {
    return graph_.compute([](Expr x, Expr y) { return x * y; }, a, b);
  }

  void end_at(Xml node, Scalar weight) {
    if (!has_result(node)) return;
    graph_.spend(8 * int64_t{classes_.size()});
    std::vector<double> values =
        by_class(node, counts_records_ ? "recordCount" : "confidence", classes_);
    if (values.empty()) values = probabilities_at(node, classes_);
    for (size_t i = 0; i < values.size(); ++i) sums_[i].weights[weight] += values[i];
  }

  void visit(Xml node, Scalar weight) {
    const std::vector<Xml> children = children_of(node);
    if (children.empty()) return end_at(node, weight);
    // The truth of the first predicate so far that was not false.
    Scalar first = graph_.constant(kFalse);
    Scalars taken;
    for (const Xml child : children) {
      const Scalar truth = read_predicate_of(child, scope_).truth(graph_);
      const auto share = [](Expr t, Expr before, Expr records) {
        return select((t > kFalse) & (before < kTrue), records, t.like(0));
      };
      // A child that counts no records must still take the rows that go to it alone.
      const double records = counts_records_ ? 1 : std::max(child.number("recordCount", 1), 1e-100);
      taken.push_back(graph_.compute(share, truth, first, records));
      first = graph_.compute([](Expr a, Expr b) { return select(a > kFalse, a, b); }, first, truth);
    }
    if (keeps_last_)
      end_at(node, product(weight, graph_.compute([](Expr t) { return t < kUnknown; }, first)));
    if (!counts_records_) {
      taken = shares(graph_, taken);
      for (Scalar& share : taken) share = or_else(graph_, share, graph_.constant(0));
    }
    for (size_t i = 0; i < children.size(); ++i) visit(children[i], product(weight, taken[i]));
  }

  const Classes& classes_;
  Scope& scope_;
  ScalarGraph& graph_;
  bool counts_records_;
  bool keeps_last_;
  std::vector<WeightedSum> sums_;
};

}  // namespace

bool takes_one_path(Xml tree_model) {
  const std::string_view strategy = tree_model.get("missingValueStrategy", "none");
  return !is_classifier(tree_model) ||
         (strategy != "weightedConfidence" && strategy != "aggregateNodes");
}

ValuedTree read_tree(Xml tree_model, LeafValue value, const Classes& classes, Scope& scope) {
  TreeReader reader(tree_model, scope);
  return {std::move(reader.tree), leaf_values(reader.ends, value, classes, scope.graph)};
}

Scalars leaf_shares(Scalars sums, double total, const Classes& classes, ScalarGraph& graph) {
  if (classes.size() == 2)
    sums.insert(sums.begin(), graph.compute([](Expr a, Expr b) { return b - a; }, sums[0], total));
  for (Scalar& each : sums) each = graph.compute([](Expr a, Expr b) { return a / b; }, each, total);
  return sums;
}

Prediction read_tree_model(Xml model, Scope& scope) {
  ScalarGraph& graph = scope.graph;
  const bool classifies = is_classifier(model);
  const Classes classes = classifies ? Classes(model, scope.reading) : Classes();
  if (!takes_one_path(model))
    return classification(classes, SeveralPaths(model, classes, scope).probabilities(), graph);

  const TreeReader reader(model, scope);
  const LeafValue kind = classifies ? LeafValue::Probabilities : LeafValue::Score;
  const Scalars sums = sum_trees({{reader.tree, leaf_values(reader.ends, kind, classes, graph)}},
                                 leaf_width(classes), graph);
  Prediction prediction{.value = sums[0],
                        .margins = sums,
                        .node = leaf_reached(reader.tree, reader.ends.size(), graph)};
  std::vector<double> own_classes;
  for (const Xml node : reader.ends) {
    prediction.node_ids.emplace_back(node.get("id", ""));
    if (classifies) own_classes.push_back(class_at(node, classes));
  }
  if (!classifies) return prediction;
  prediction.value = graph.pick(prediction.node, own_classes);
  prediction.classes = classes;
  prediction.probabilities = leaf_shares(sums, 1, classes, graph);
  prediction.margins = {};
  return prediction;
}

}  // namespace tael::pmml
