#include "import/hybrid/sources.h"

#include <algorithm>

#include "import/document/scalars.h"
#include "import/hybrid/sparse_layer.h"
#include "ops/forest.h"

namespace tael::hybrid {
namespace {

const Node& only_forest(const Graph& graph) {
  check_model(std::ranges::count(graph.nodes, kForest.name, &Node::op) == 1 &&
                  graph.symbols.size() == 1 && graph.states.empty(),
              "expected a model of one forest");
  return *std::ranges::find(graph.nodes, kForest.name, &Node::op);
}

}  // namespace

Sources::Sources(const Graph& trees, std::optional<int32_t> leaf_stride, Graph& graph)
    : trees_(trees),
      forest_(only_forest(trees)),
      leaf_stride_(leaf_stride),
      graph_(graph),
      copy_(trees, graph) {
  for (const Input& input : trees.inputs) copy_.copy_input(input);
  for (const Node& node : trees.nodes) copy_.copy_node(node);
}

ValueId Sources::get(std::string_view name) {
  if (name == "features") return features();
  if (name == "margin") return output(OutputRole::Margin);
  if (name == "score") {
    // A network takes all the columns of predict_proba that the forest computes.
    const auto all = std::ranges::find(trees_.outputs, "probabilities", &Output::name);
    return all == trees_.outputs.end() ? output(OutputRole::Score) : copy_[all->value];
  }
  if (name == "leaf_ids") return leaf_ids().ids;
  if (name == "leaf_numbers") {
    return named_leaves(add_forest_leaves(graph_, copy_[forest_.inputs[0]],
                                          forest_.get<std::shared_ptr<const Forest>>("forest")));
  }
  check_model(name == "leaf_one_hot",
              "{} is not one of: features margin score leaf_numbers leaf_ids leaf_one_hot",
              excerpt(name));
  if (!one_hot_) one_hot_ = named_leaves(add_one_hot(graph_, leaf_ids()));
  return *one_hot_;
}

ValueId Sources::cheapen_last_node() {
  return one_hot_ ? look_up_instead_of_multiplying(graph_, *one_hot_, leaf_ids_->ids)
                  : graph_.nodes.back().outputs[0];
}

ValueId Sources::features() {
  const auto numbers = std::ranges::find_if(
      trees_.inputs, [&](const Input& input) { return is_float(trees_.type(input.value).dtype); });
  check_model(numbers != trees_.inputs.end(), "the forest takes no numbers");
  return copy_[numbers->value];
}

ValueId Sources::output(OutputRole role) {
  const auto found = std::ranges::find(trees_.outputs, role, &Output::role);
  check_model(found != trees_.outputs.end(), "the forest has no such output");
  return copy_[found->value];
}

const LeafIds& Sources::leaf_ids() {
  if (!leaf_ids_) {
    leaf_ids_ = add_leaf_ids(graph_, copy_[forest_.inputs[0]], forest_of(forest_), leaf_stride_);
    named_leaves(leaf_ids_->ids);
  }
  return *leaf_ids_;
}

ValueId Sources::named_leaves(ValueId last) {
  graph_.nodes.back().name = "leaves";
  return last;
}

}  // namespace tael::hybrid
