#pragma once

#include "import/pmml/binary_tree.h"
#include "import/pmml/classes.h"
#include "import/pmml/scope.h"

// What the kinds of model have in common, and the function that reads each.

namespace tael::pmml {

struct NamedTerm {
  std::string_view name;
  Term term;
  bool is_final = true;  // Not just a step of a chain.
};

struct Prediction {
  // A number or, of a classifier, the place of its class. Missing where the model gives no result.
  Scalar value{};
  Classes classes;
  Scalars probabilities;
  // Before the link function: one, or one for each class. A classifier has them only if they are
  // log-odds, or go into a softmax.
  Scalars margins;

  // Of a scorecard. Each reason code has the points above the baseline of those that give it.
  bool is_points = false;
  bool higher_is_worse = false;
  std::vector<std::pair<std::string_view, Scalar>> reasons;

  // Of a tree: the ids of its nodes, and the place among them of the one that a row reached.
  std::vector<std::string> node_ids;
  Scalar node{};

  std::vector<NamedTerm> outputs;
  std::vector<std::string_view> outputs_left_out;
};

bool is_classifier(Xml model);

// Any model, with its own fields, its Targets and its Output. The outermost one's MiningSchema has
// been applied already.
Prediction read_model(Xml model, Scope& outer, bool is_outermost = false);

// Defines an inner model's fields in a scope of its own, for as long as `read` takes.
void in_scope_of(Xml model, Scope& outer, bool is_outermost, FunctionRef<void(Scope&)> read);

// Sets the value from the probabilities.
Prediction classification(Classes classes, Scalars probabilities, ScalarGraph& graph);

// Each of these takes the model's own scope.
Prediction read_regression(Xml model, Scope& scope);
Prediction read_general_regression(Xml model, Scope& scope);
Prediction read_neural_network(Xml model, Scope& scope);
Prediction read_scorecard(Xml model, Scope& scope);
Prediction read_tree_model(Xml model, Scope& scope);
// `segments` receives the prediction of each segment that has an id.
Prediction read_mining_model(Xml model, Scope& scope,
                             std::map<std::string_view, Prediction>& segments);

// Adds the model's OutputFields to the prediction and to the scope.
void read_outputs(Xml model, const std::map<std::string_view, Prediction>& segments,
                  Prediction& prediction, Scope& scope);

// The probabilities of an ordinal target, from those of being at most each class but the last.
Scalars from_cumulative(const Scalars& cumulative, ScalarGraph& graph);

// A classifier of two classes, from the probability of one of them. `log_odds` is of that one too.
Prediction two_classes(Classes classes, int32_t place, Scalar probability,
                       std::optional<Scalar> log_odds, ScalarGraph& graph);
// A classifier whose probabilities are the softmax of its margins.
Prediction softmax_classes(Classes classes, Scalars margins, ScalarGraph& graph);

// For an ensemble that adds trees up.
enum class LeafValue : uint8_t { Score, Probabilities, Vote };
// Whether every row ends at one node, as it does unless missing values take several branches.
bool takes_one_path(Xml tree_model);
// Of two classes, a leaf has only the second's value.
ValuedTree read_tree(Xml tree_model, LeafValue value, const Classes& classes, Scope& scope);
inline int32_t leaf_width(const Classes& classes) {
  return classes.size() > 2 ? classes.size() : 1;
}
// A classifier's probabilities from the sums of such leaves, whose weights add up to `total`.
Scalars leaf_shares(Scalars sums, double total, const Classes& classes, ScalarGraph& graph);

}  // namespace tael::pmml
