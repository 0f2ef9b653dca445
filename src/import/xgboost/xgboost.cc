#include "import/xgboost/xgboost.h"

#include <algorithm>
#include <cmath>
#include <limits>

#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/xgboost/booster.h"
#include "import/xgboost/columns.h"
#include "import/xgboost/objective.h"
#include "ops/map.h"

namespace tael {
namespace {

int32_t output_count(const Element& parameters) {
  int64_t count = 1;
  for (const std::string_view key : {"num_class", "num_target"}) {
    if (const auto stated = parameters.find(key))
      count = std::max(count, stated->number<int64_t>());
  }
  return parameters.blame([&] { return checked_output_count(count); });
}

ValueId mark_missing(Graph& graph, ValueId features, double missing) {
  const size_t node = graph.nodes.size();
  const ValueId marked = add_map(graph, features, [&](Expr x) {
    return select(equal(x, x.like(missing)), x.like(std::numeric_limits<double>::quiet_NaN()), x);
  });
  name_nodes(graph, node, "missing");
  graph.facts.push_back({"missing value", fmt::format("{}", missing)});
  return marked;
}

// The scikit-learn models of XGBoost 1 keep their arguments in the file, as JSON within a string.
std::optional<double> recorded_missing(const Element& learner) {
  const std::optional<Element> attributes = learner.find("attributes");
  const std::optional<Element> text = attributes ? attributes->find("scikit_learn") : std::nullopt;
  if (!text) return std::nullopt;
  return text->blame([&] {
    const Document arguments = Document::from_json(text->string());
    const std::optional<Element> missing = arguments.root().find("missing");
    return missing ? std::optional(missing->number<double>()) : std::nullopt;
  });
}

// Old versions add up the trees from zero, and only then add the initial margin.
bool adds_initial_margin_last(const Element& learner, const xgboost::Version& version) {
  const std::string_view booster = learner["gradient_booster"]["name"].string();
  return (booster == "gbtree" && version < xgboost::Version{1, 3, 0}) ||
         (booster == "dart" && version < xgboost::Version{1, 4, 0});
}

}  // namespace

Graph import_xgboost(const Element& root, const ImportOptions& options) {
  const Element learner = root["learner"];
  const Element parameters = learner["learner_model_param"];
  xgboost::Version version{};
  std::ranges::copy(root["version"].numbers<int32_t>(version.size()), version.begin());

  Forest forest{.sum_type = DType::F32, .category_rule = CategoryRule::TruncateNonNegative};
  const auto features_stated = parameters["num_feature"].number<int64_t>();
  forest.feature_count = parameters.blame([&] { return checked_feature_count(features_stated); });
  const auto [link, initial] = xgboost::read_objective(learner, version, output_count(parameters));
  const bool initial_last = adds_initial_margin_last(learner, version);
  forest.initial = initial_last ? std::vector<double>(initial.size()) : initial;

  Graph graph;
  graph.format = "XGBoost";
  graph.facts = {{"version", fmt::format("{}.{}.{}", version[0], version[1], version[2])},
                 {"objective", learner["objective"]["name"].text()}};
  xgboost::read_booster(learner, version, options.all_rounds, forest, graph.facts);

  ValueId features = add_features_input(
      graph, DType::F32,
      xgboost::read_columns(learner, version, forest.feature_count, graph.facts));
  const std::optional<double> missing =
      options.missing ? options.missing : recorded_missing(learner);
  if (missing && !std::isnan(*missing)) features = mark_missing(graph, features, *missing);
  ValueId margins = add_ensemble(graph, features, std::move(forest));
  const size_t first_of_link = graph.nodes.size();
  if (initial_last) {
    const auto last =
        Tensor::of({std::ssize(initial)}, std::vector<float>(initial.begin(), initial.end()));
    margins =
        add_map(graph, margins, graph.add_constant(last), [](Expr a, Expr b) { return a + b; });
  }
  using xgboost::Link;
  if (link == Link::Softmax || (link == Link::BestClass && initial.size() == 2))
    add_class_outputs(graph, xgboost::add_link(graph, margins, Link::Softmax), margins);
  else
    add_score_outputs(graph, xgboost::add_link(graph, margins, link), margins);
  name_nodes(graph, first_of_link, "link");
  return graph;
}

}  // namespace tael
