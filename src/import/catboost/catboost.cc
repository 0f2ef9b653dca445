#include "import/catboost/catboost.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "base/strings.h"
#include "import/catboost/splits.h"
#include "import/catboost/trees.h"
#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "ops/gather.h"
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

// The model's parameters and classes, which a file need not have.
using Info = std::optional<Element>;

std::optional<Element> find_info(const Info& info, std::initializer_list<std::string_view> path) {
  std::optional<Element> found = info;
  for (const std::string_view key : path) found = found ? found->find(key) : std::nullopt;
  return found;
}

// sum_models keeps the loss function that its parts share, as JSON within a string.
std::string read_loss(const Info& info) {
  if (const std::optional<Element> merged = find_info(info, {"loss_function"})) {
    if (!merged->is_string()) return (*merged)["type"].text();
    return merged->blame(
        [&] { return Document::from_json(merged->string()).root()["type"].text(); });
  }
  const std::optional<Element> loss = find_info(info, {"params", "loss_function", "type"});
  return loss ? loss->text() : "";
}

Link read_link(const std::string& loss, std::vector<Fact>& facts) {
  if (loss.empty() || loss.starts_with("PythonUserDefined")) {
    facts.push_back({"objective", "custom or not recorded, so the score is the raw sum", true});
    return Link::Identity;
  }
  facts.push_back({"objective", loss});
  for (const auto& [link, losses] : kLinks) {
    if (std::ranges::count(split_on(losses, " "), loss) > 0) return link;
  }
  fail(ErrorCode::Unsupported, "model_info: the loss function {} is not supported", excerpt(loss));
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

std::vector<std::string> class_list(const Info& info, std::string_view key) {
  const std::optional<Element> list = find_info(info, {"class_params", key});
  return list ? list->texts() : std::vector<std::string>();
}

// The classes that the user declared, by name or by their count, whether or not training saw them.
std::vector<std::string> declared_classes(const Info& info) {
  std::vector<std::string> names = class_list(info, "class_names");
  const std::optional<Element> count = find_info(info, {"class_params", "classes_count"});
  if (!names.empty() || !count || count->number<int64_t>() <= 0) return names;
  names.resize(count->blame([&] { return checked_output_count(count->number<int64_t>()); }));
  for (size_t i = 0; i < names.size(); ++i) names[i] = std::to_string(i);
  return names;
}

// The trees have an output only for each class that training saw. CatBoost gives the other declared
// classes a margin of minus infinity.
ValueId add_unseen_classes(Graph& graph, ValueId margins, const Info& info, int64_t classes) {
  const int64_t outputs = graph.type(margins).dims[1].constant();
  const std::optional<Element> seen = find_info(info, {"class_params", "class_to_label"});
  if (!seen) return margins;
  const std::vector<int64_t> places = seen->numbers<int64_t>(outputs);
  std::vector<int64_t> sources(classes, -1);
  for (int64_t output = 0; output < outputs; ++output) {
    const int64_t place = places[output];
    seen->check(place >= 0 && place < classes && sources[place] < 0,
                "{} is not one of the {} classes, or comes twice", place, classes);
    sources[place] = output;
  }
  if (classes == outputs && std::ranges::is_sorted(sources)) return margins;
  const ValueId indices = graph.add_constant(Tensor::of({classes}, sources));
  return add_map(
      graph, add_gather(graph, margins, indices, 1), indices, [](Expr margin, Expr source) {
        return select(source < 0.0, margin.like(-std::numeric_limits<double>::infinity()), margin);
      });
}

void add_outputs(Graph& graph, ValueId margins, const Info& info, const std::string& loss,
                 Link link) {
  const int64_t outputs = graph.type(margins).dims[1].constant();
  std::vector<std::string> labels = declared_classes(info);
  if (loss.starts_with("MultiClass")) {
    if (labels.empty())
      labels = class_list(info, "class_to_label");
    else
      margins = add_unseen_classes(graph, margins, info, std::ssize(labels));
    if (graph.type(margins).dims[1] != std::ssize(labels)) labels.clear();
    return add_class_outputs(graph, add_link(graph, margins, link), margins, labels);
  }
  if (outputs == 1 && labels.size() == 2) labels.erase(labels.begin());  // The positive class.
  if (std::ssize(labels) != outputs) labels.clear();
  add_score_outputs(graph, add_link(graph, margins, link), margins, labels);
}

// The trees test only some of a one-hot column's values. Three things can show that another value
// is unknown: the tests are as many as such a column may have values, every training row passed one
// of them, or the model was saved with its training pool, and so lists every hash.
// find_learned_values() reads these facts.
void list_known_categories(const Element& root, const Info& info,
                           const catboost::Features& features, const catboost::Splits& splits,
                           std::vector<Fact>& facts) {
  constexpr double kRounding = 1e-9;
  constexpr size_t kMostListedHashes = 1 << 16;
  const auto most = find_info(info, {"params", "cat_feature_params", "one_hot_max_size"});
  std::vector<double> shares;
  size_t next_test = splits.first_one_hot;
  bool is_any_open = false;
  size_t column = features.numbers.entries.size();
  for (const Element& entry : features.categories.entries) {
    ++column;
    const std::optional<Element> tested = entry.find("values");
    if (!tested) continue;
    if (shares.empty()) shares = catboost::training_shares(root, splits.nodes.size());
    double share = 0;
    for (size_t i = 0; i < tested->size(); ++i) share += shares[next_test++];
    if (std::abs(share - 1) < kRounding || (most && tested->size() == most->number<uint64_t>()))
      facts.push_back({fmt::format("categories of column {}", column), "all are tested"});
    else
      is_any_open = true;
  }
  const std::vector<Element> seen = root["features_info"].items_of("cat_features_hash");
  if (!is_any_open || seen.empty() || seen.size() > kMostListedHashes) return;
  std::vector<std::string> hashes;
  for (const Element& entry : seen) hashes.push_back(entry["hash"].text());
  facts.push_back({"hashes of all categories", join(hashes, " ")});
}

}  // namespace

Graph import_catboost(const Element& root, const Info& info) {
  Graph graph;
  graph.format = "CatBoost";
  const std::string loss = read_loss(info);
  const Link link = read_link(loss, graph.facts);
  const catboost::Features features = catboost::add_inputs(graph, root["features_info"]);
  const catboost::Splits splits = catboost::read_splits(graph, root, features);
  const auto columns = static_cast<int32_t>(graph.type(splits.matrix).dims[1].constant());
  Forest forest = catboost::read_forest(root, splits.nodes, columns);
  list_known_categories(root, info, features, splits, graph.facts);
  const int64_t outputs = forest.output_count();
  const ValueId sums = add_ensemble(graph, splits.matrix, std::move(forest));

  const size_t first_of_link = graph.nodes.size();
  const ValueId margins = add_scale_and_bias(graph, sums, root, outputs);
  add_outputs(graph, margins, info, loss, link);
  name_nodes(graph, first_of_link, "link");
  return graph;
}

}  // namespace tael
