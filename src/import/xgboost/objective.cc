#include "import/xgboost/objective.h"

#include <algorithm>
#include <cmath>

#include "import/document/scalars.h"
#include "ops/map.h"
#include "ops/movement.h"
#include "ops/normalize.h"
#include "ops/reduce.h"
#include "ops/sort.h"

namespace tael::xgboost {
namespace {

constexpr float kEpsilon = 1e-6F;

constexpr std::pair<std::string_view, Link> kLinks[] = {
    {"binary:hinge", Link::Hinge},
    {"binary:logistic", Link::Sigmoid},
    {"binary:logitraw", Link::Identity},
    {"count:poisson", Link::Exp},
    {"multi:softmax", Link::BestClass},
    {"multi:softprob", Link::Softmax},
    {"rank:map", Link::Identity},
    {"rank:ndcg", Link::Identity},
    {"rank:pairwise", Link::Identity},
    {"reg:absoluteerror", Link::Identity},
    {"reg:expectileerror", Link::Expectiles},
    {"reg:gamma", Link::Exp},
    {"reg:linear", Link::Identity},
    {"reg:logistic", Link::Sigmoid},
    {"reg:pseudohubererror", Link::Identity},
    {"reg:quantileerror", Link::Sorted},
    {"reg:squarederror", Link::Identity},
    {"reg:squaredlogerror", Link::Identity},
    {"reg:tweedie", Link::Exp},
    {"survival:aft", Link::Exp},
    {"survival:cox", Link::Exp},
};

Link link_of(const Element& name, const Version& version) {
  for (const auto& [objective, link] : kLinks) {
    if (objective == name.string())
      return link == Link::Sorted && version < Version{3, 4, 0} ? Link::Identity : link;
  }
  name.reject(fmt::format("the objective {} is not supported", excerpt(name.string())),
              ErrorCode::Unsupported);
}

// "5E-1" up to 3.0, and then "[5E-1,2E-1]".
std::vector<float> read_base_scores(const Element& base_score, int32_t outputs) {
  const std::string text = base_score.text();
  std::vector<float> scores;
  for (const std::string_view score : split_on(text, "[](), "))
    scores.push_back(base_score.blame([&] { return scalar_from<float>(score); }));
  if (scores.size() == 1) scores.resize(outputs, float{scores.front()});
  base_score.check(scores.size() == outputs, "there are {} scores for {} outputs", scores.size(),
                   outputs);
  return scores;
}

// The inverse of the link, in float32 and with the C library, to get XGBoost's own bits.
void scores_to_margins(std::vector<float>& scores, Link link, const Version& version) {
  if (link == Link::Sigmoid) {
    for (float& score : scores) {
      if (version >= Version{3, 2, 0} && score >= 0 && score <= 1)
        score = std::clamp(score, kEpsilon, 1 - kEpsilon);
      score = -std::log(1 / score - 1);
    }
  } else if (link == Link::Exp) {
    for (float& score : scores) score = std::log(score);
  } else if (link == Link::Expectiles) {
    for (size_t j = scores.size() - 1; j > 0; --j) {
      const float gap = std::max(scores[j] - scores[j - 1] - kEpsilon, kEpsilon);
      scores[j] = gap + std::log(-std::expm1(-gap));
    }
  }
}

// Each expectile is the one before it plus a positive step.
ValueId add_expectiles(Graph& graph, ValueId margins) {
  const int64_t count = graph.type(margins).dims[1].constant();
  std::vector<ValueId> expectiles{add_slice(graph, margins, 1, 0, 1)};
  for (int64_t j = 1; j < count; ++j) {
    expectiles.push_back(
        add_map(graph, expectiles.back(), add_slice(graph, margins, 1, j, 1),
                [](Expr before, Expr margin) { return before + (softplus(margin) + kEpsilon); }));
  }
  return add_concat(graph, std::move(expectiles), 1);
}

}  // namespace

Objective read_objective(const Element& learner, const Version& version, int32_t outputs) {
  const Element name = learner["objective"]["name"];
  const Link link = link_of(name, version);
  const Element base_score = learner["learner_model_param"]["base_score"];
  std::vector<float> margins = read_base_scores(base_score, outputs);
  const bool took_logit = name.string() == "binary:logitraw" && version <= Version{1, 3, 0};
  // Before 1.0 the file holds the margin itself.
  if (version[0] > 0) scores_to_margins(margins, took_logit ? Link::Sigmoid : link, version);
  base_score.check(std::ranges::none_of(margins, [](float margin) { return std::isnan(margin); }),
                   "{} is not a score that {} can give", excerpt(base_score.text()), name.string());
  return {link, {margins.begin(), margins.end()}};
}

ValueId add_link(Graph& graph, ValueId margins, Link link) {
  switch (link) {
    case Link::Identity: break;
    case Link::Sigmoid: return add_map(graph, margins, [](Expr m) { return sigmoid(m); });
    case Link::Exp: return add_map(graph, margins, [](Expr m) { return exp(m); });
    case Link::Softmax: return add_softmax(graph, margins);
    case Link::BestClass:
      return add_cast(graph, add_arg_reduce(graph, margins, Reduction::Max, 1), DType::F32);
    case Link::Hinge:
      return add_map(graph, margins, [](Expr m) { return cast(m > 0.0, DType::F32); });
    case Link::Sorted: return graph.type(margins).dims[1] == 1 ? margins : add_sort(graph, margins);
    case Link::Expectiles: return add_expectiles(graph, margins);
  }
  return margins;
}

}  // namespace tael::xgboost
