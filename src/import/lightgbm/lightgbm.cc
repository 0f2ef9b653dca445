#include "import/lightgbm/lightgbm.h"

#include <algorithm>

#include "import/document/scalars.h"
#include "import/ensemble/scoring_graph.h"
#include "import/ensemble/trees.h"
#include "import/lightgbm/columns.h"
#include "import/lightgbm/model_text.h"
#include "import/lightgbm/tree.h"
#include "ops/map.h"
#include "ops/normalize.h"

namespace tael {
namespace {

using lightgbm::ModelText;

enum class Link { Identity, Sigmoid, Softmax, Softplus, Exp };

constexpr std::pair<std::string_view, Link> kLinks[] = {
    {"binary", Link::Sigmoid},
    {"cross_entropy", Link::Sigmoid},
    {"cross_entropy_lambda", Link::Softplus},
    {"custom", Link::Identity},
    {"fair", Link::Identity},
    {"gamma", Link::Exp},
    {"huber", Link::Identity},
    {"lambdarank", Link::Identity},
    {"mape", Link::Identity},
    {"multiclass", Link::Softmax},
    {"multiclassova", Link::Sigmoid},
    {"poisson", Link::Exp},
    {"quantile", Link::Identity},
    {"rank_xendcg", Link::Identity},
    {"regression", Link::Identity},
    {"regression_l1", Link::Identity},
    {"tweedie", Link::Exp},
    {"xentlambda", Link::Softplus},
    {"xentropy", Link::Sigmoid},
};

struct Objective {
  Link link = Link::Identity;
  double slope = 1;      // Of the sigmoid.
  bool squared = false;  // The model learned the square root of its label.
};

// Such as "multiclassova num_class:3 sigmoid:1". A custom loss may leave none.
Objective read_objective(std::string_view line) {
  const std::vector<std::string_view> words = split_on(line, " ");
  if (words.empty()) return {};
  const auto* known = std::ranges::find_if(
      kLinks, [&](const auto& objective) { return objective.first == words.front(); });
  if (known == std::end(kLinks))
    fail(ErrorCode::Unsupported, "{} is not supported", excerpt(words.front()));

  constexpr std::string_view kSlope = "sigmoid:";
  Objective objective{known->second};
  for (const std::string_view word : std::span(words).subspan(1)) {
    if (word == "sqrt")
      objective.squared = true;
    else if (word.starts_with(kSlope))
      objective.slope = scalar_from<double>(word.substr(kSlope.size()));
    else if (!word.starts_with("num_class:"))
      fail(ErrorCode::Unsupported, "the setting {} is not supported", excerpt(word));
  }
  return objective;
}

ValueId add_link(Graph& graph, ValueId margins, const Objective& objective) {
  switch (objective.link) {
    case Link::Identity: break;
    case Link::Sigmoid:
      return add_map(graph, margins, [&](Expr m) {
        return sigmoid(objective.slope == 1 ? m : m * objective.slope);
      });
    case Link::Softmax: return add_softmax(graph, margins);
    case Link::Softplus: return add_map(graph, margins, [](Expr m) { return softplus(m); });
    case Link::Exp: return add_map(graph, margins, [](Expr m) { return exp(m); });
  }
  return objective.squared ? add_map(graph, margins, [](Expr m) { return m * abs(m); }) : margins;
}

Forest read_forest(const ModelText& model) {
  const lightgbm::Section& header = model.header;
  const int32_t outputs = checked_output_count(header.count("num_tree_per_iteration"));
  check_model(header.count("num_class") == outputs,
              "there are {} classes, but {} trees in an iteration", header.count("num_class"),
              outputs);
  if (header.has("tree_sizes")) {
    const size_t stated = split_on(header.text("tree_sizes"), " ").size();
    check_model(stated == model.trees.size(), "tree_sizes lists {} trees, but the file holds {}",
                stated, model.trees.size());
  }
  check_model(model.trees.size() % outputs == 0, "{} trees are no whole number of iterations of {}",
              model.trees.size(), outputs);

  Forest forest{
      .feature_count = checked_feature_count(int64_t{header.count("max_feature_idx")} + 1),
      .sum_type = DType::F64,
      .initial = std::vector<double>(outputs),
      .zero_band = 1e-35F,
      .category_rule = CategoryRule::Truncate};
  for (size_t i = 0; i < model.trees.size(); ++i)
    lightgbm::read_tree(model.trees[i], static_cast<int32_t>(i % outputs), forest);
  return forest;
}

}  // namespace

bool is_lightgbm(std::string_view text) {
  const std::vector<std::string_view> lines = split_on(text.substr(0, 256), " \t\r\n");
  return lines.size() > 1 && lines[0] == "tree" &&
         (lines[1].starts_with("version=") || lines[1].starts_with("num_class="));
}

Graph import_lightgbm(std::string_view text, const ImportOptions& options) {
  const ModelText model = lightgbm::split_model(text);
  const lightgbm::Section& header = model.header;
  const std::string_view version = header.has("version") ? header.text("version") : "v1";
  if (version != "v2" && version != "v3" && version != "v4") {
    fail(ErrorCode::Unsupported, "LightGBM's format {} is not supported: Tael reads v2, v3 and v4",
         excerpt(version));
  }
  const std::string_view objective_line = header.has("objective") ? header.text("objective") : "";
  const Objective objective = at_place("objective", [&] { return read_objective(objective_line); });
  Forest forest = read_forest(model);
  const size_t iterations = forest.trees.size() / forest.output_count();

  Graph graph;
  graph.format = "LightGBM";
  graph.facts = {{"version", std::string(version)},
                 {"objective", std::string(objective_line.empty() ? "custom" : objective_line)}};
  std::vector<Column> columns =
      lightgbm::read_columns(model, forest.feature_count, options.category_columns);
  lightgbm::describe_codes(model, columns, graph.facts);
  const ValueId features = add_features_input(graph, DType::F64, std::move(columns));
  const ValueId sums = add_ensemble(graph, features, std::move(forest));

  const size_t first_of_link = graph.nodes.size();
  ValueId margins = sums;
  if (header.has("average_output") && iterations > 0) {
    margins = add_map(graph, sums, [&](Expr sum) { return sum / static_cast<double>(iterations); });
    graph.facts.push_back({"random forest", fmt::format("the score is from the mean of {} trees; "
                                                        "the margin is their sum, as raw_score is",
                                                        iterations)});
  }
  if (objective_line.starts_with("multiclass"))
    add_class_outputs(graph, add_link(graph, margins, objective), sums);
  else
    add_score_outputs(graph, add_link(graph, margins, objective), sums);
  name_nodes(graph, first_of_link, "link");
  return graph;
}

}  // namespace tael
