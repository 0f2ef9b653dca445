#include "import/catboost/catboost.h"

#include <algorithm>

#include "import/catboost/splits.h"
#include "import/catboost/trees.h"
#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"

namespace tael {
namespace {

enum class Link { Identity, Sigmoid, Softmax, Exp, MeanAndVariance };

// Each link, and the loss functions that have it.
constexpr std::pair<Link, std::string_view> kLinks[] = {
    {Link::Sigmoid, "Logloss CrossEntropy Focal MultiClassOneVsAll MultiLogloss MultiCrossEntropy"},
    {Link::Softmax, "MultiClass"},
    {Link::Exp, "Poisson Tweedie"},
    {Link::MeanAndVariance, "RMSEWithUncertainty"},
    {Link::Identity,
     "RMSE RMSPE MAE MAPE Quantile MultiQuantile Expectile LogLinQuantile Huber Lq LogCosh Cox "
     "SurvivalAft MultiRMSE MultiRMSEWithMissingValues PairLogit PairLogitPairwise YetiRank "
     "YetiRankPairwise QueryRMSE QuerySoftMax QueryCrossEntropy GroupQuantile LambdaMart "
     "StochasticFilter StochasticRank"},
};

std::optional<Element> find_info(const Element& root,
                                 std::initializer_list<std::string_view> path) {
  std::optional<Element> found = root.find("model_info");
  for (const std::string_view key : path) found = found ? found->find(key) : std::nullopt;
  return found;
}

Link read_link(const Element& root, std::vector<Fact>& facts) {
  const std::optional<Element> loss = find_info(root, {"params", "loss_function", "type"});
  if (!loss || loss->string().starts_with("PythonUserDefined")) {
    facts.push_back({"objective", "custom or not recorded, so the score is the raw sum", true});
    return Link::Identity;
  }
  facts.push_back({"objective", loss->text()});
  for (const auto& [link, losses] : kLinks) {
    if (std::ranges::count(split_on(losses, " "), loss->string()) > 0) return link;
  }
  loss->reject(fmt::format("the loss function {} is not supported", excerpt(loss->string())),
               ErrorCode::Unsupported);
}

// The member is [scale, [bias, ...]]. Older files have [scale, bias], and the oldest nothing.
ValueId add_scale_and_bias(Graph& graph, ValueId sums, const Element& root, int64_t outputs) {
  const std::optional<Element> pair = root.find("scale_and_bias");
  if (!pair) return sums;
  pair->check(pair->size() == 2, "expected a scale and a bias");
  const bool plain = pair->is_list_of_numbers();
  const double scale = plain ? pair->numbers<double>()[0] : pair->items()[0].number<double>();
  std::vector<double> biases;
  if (plain)
    biases = {pair->numbers<double>()[1]};
  else if (!pair->items()[1].is_null())
    biases = pair->items()[1].numbers<double>();

  if (scale != 1) sums = add_map(graph, sums, [&](Expr sum) { return sum * scale; });
  if (std::ranges::count(biases, 0) == std::ssize(biases)) return sums;
  pair->check(std::ssize(biases) == outputs, "there are {} biases for {} outputs", biases.size(),
              outputs);
  return add_map(graph, sums, graph.add_constant(Tensor::of({outputs}, biases)),
                 [](Expr sum, Expr bias) { return sum + bias; });
}

ValueId add_link(Graph& graph, ValueId margins, Link link) {
  switch (link) {
    case Link::Identity: break;
    case Link::Sigmoid: return add_map(graph, margins, [](Expr m) { return sigmoid(m); });
    case Link::Softmax: return add_softmax(graph, margins);
    case Link::Exp: return add_map(graph, margins, [](Expr m) { return exp(m); });
    case Link::MeanAndVariance: {
      check_model(graph.type(margins).dims[1] == 2, "RMSEWithUncertainty needs two outputs");
      const ValueId mean = add_slice(graph, margins, 1, 0, 1);
      const ValueId variance =
          add_map(graph, add_slice(graph, margins, 1, 1, 1), [](Expr m) { return exp(m * 2.0); });
      return add_concat(graph, {mean, variance}, 1);
    }
  }
  return margins;
}

std::vector<std::string> class_names(const Element& root, int64_t outputs) {
  const std::optional<Element> names = find_info(root, {"class_params", "class_names"});
  return names && names->size() == outputs ? names->texts() : std::vector<std::string>();
}

}  // namespace

Graph import_catboost(const Element& root) {
  Graph graph;
  graph.format = "CatBoost";
  const Link link = read_link(root, graph.facts);
  const catboost::Features features = catboost::add_inputs(graph, root["features_info"]);
  const catboost::Splits splits = catboost::read_splits(graph, root, features);
  const auto columns = static_cast<int32_t>(graph.type(splits.matrix).dims[1].constant());
  Forest forest = catboost::read_forest(root, splits.nodes, columns);
  const int64_t outputs = forest.output_count();
  const ValueId sums = add_ensemble(graph, splits.matrix, std::move(forest));

  const size_t first_of_link = graph.nodes.size();
  const ValueId margins = add_scale_and_bias(graph, sums, root, outputs);
  add_score_outputs(graph, add_link(graph, margins, link), margins, class_names(root, outputs));
  name_nodes(graph, first_of_link, "link");
  return graph;
}

}  // namespace tael
