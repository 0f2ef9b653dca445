#include "import/xgboost/booster.h"

#include <algorithm>

#include "base/settings.h"
#include "import/document/scalars.h"
#include "import/ensemble/trees.h"
#include "import/xgboost/tree.h"

namespace tael::xgboost {
namespace {

std::optional<int32_t> integer_attribute(const Element& learner, std::string_view name) {
  const std::optional<Element> attributes = learner.find("attributes");
  const std::optional<Element> value = attributes ? attributes->find(name) : std::nullopt;
  return value ? std::optional(value->number<int32_t>()) : std::nullopt;
}

// Trees that a round adds to each output. Files from before 1.6 only imply it.
int64_t parallel_trees(const Element& learner, std::span<const int32_t> outputs, int64_t best) {
  const Element parameters = booster_model(learner)["gbtree_model_param"];
  if (const auto stated = parameters.find("num_parallel_tree")) return stated->number<int32_t>();
  const auto second_output = std::ranges::find(outputs, 1);
  if (second_output != outputs.end()) return second_output - outputs.begin();
  const std::optional<int32_t> limit = integer_attribute(learner, "best_ntree_limit");
  return limit ? *limit / (best + 1) : 1;
}

// How many trees there are after each round, given the output of each tree.
std::vector<int32_t> round_ends(const Element& learner, std::span<const int32_t> outputs,
                                int64_t best, const Forest& forest) {
  const Element model = booster_model(learner);
  if (const std::optional<Element> starts = model.find("iteration_indptr")) {
    const auto bounds = starts->numbers<int32_t>();
    starts->check(!bounds.empty() && bounds.front() == 0 && std::ranges::is_sorted(bounds) &&
                      bounds.back() == std::ssize(outputs),
                  "expected numbers that rise from 0 to the {} trees", outputs.size());
    return {bounds.begin() + 1, bounds.end()};
  }
  const int64_t per_round =
      parallel_trees(learner, outputs, best) * forest.output_count() / forest.leaf_width;
  model.check(per_round > 0, "a round has no trees");
  std::vector<int32_t> ends;
  for (int64_t end = per_round; end <= std::ssize(outputs); end += per_round)
    ends.push_back(static_cast<int32_t>(end));
  return ends;
}

size_t trees_to_use(const Element& learner, std::span<const int32_t> outputs, bool all_rounds,
                    const Forest& forest, std::vector<Fact>& facts) {
  const std::optional<int32_t> best = integer_attribute(learner, "best_iteration");
  if (!best || *best < 0) return outputs.size();
  const std::vector<int32_t> ends = round_ends(learner, outputs, *best, forest);
  const int64_t rounds = int64_t{*best} + 1;
  if (rounds == std::ssize(ends)) return outputs.size();
  if (all_rounds) {
    facts.push_back(
        {"early stopping", fmt::format("using all {} rounds, as Booster.predict does; the best was "
                                       "round {}",
                                       ends.size(), rounds)});
    return outputs.size();
  }
  learner["attributes"].check(rounds < std::ssize(ends),
                              "best_iteration is {}, but the model has {} rounds; {} "
                              "uses those that there are",
                              *best, ends.size(), setting_name("--all-rounds"));
  facts.push_back({"early stopping",
                   fmt::format("using the first {} of {} rounds, as XGBoost's scikit-learn "
                               "models do; {} uses all, as Booster.predict does",
                               rounds, ends.size(), setting_name("--all-rounds")),
                   true});
  return ends[*best];
}

// DART's weights have moved twice, and the booster's name no longer tells that there are any.
std::vector<float> tree_weights(const Element& learner, size_t trees) {
  for (const Element& holder : {booster_model(learner), learner["gradient_booster"]}) {
    const std::optional<Element> weights = holder.find("weight_drop");
    if (weights && weights->size() > 0) return weights->numbers<float>(trees);
  }
  learner["gradient_booster"].check(!learner["gradient_booster"].find("gbtree") || trees == 0,
                                    "'weight_drop' is missing");
  std::vector<float> ones(trees, 1);
  return ones;
}

void read_trees(const Element& learner, const Version& version, bool all_rounds, Forest& forest,
                std::vector<Fact>& facts) {
  const Element model = booster_model(learner);
  const std::vector<Element> trees = model["trees"].items();
  const auto outputs = model["tree_info"].numbers<int32_t>(trees.size());
  const std::vector<float> weights = tree_weights(learner, trees.size());
  if (!trees.empty()) {
    forest.leaf_width = leaf_width(trees.front());
    trees.front().check(forest.leaf_width == 1 || forest.leaf_width == forest.output_count(),
                        "the leaves have {} values, but the model has {} outputs",
                        forest.leaf_width, forest.output_count());
  }
  const size_t used = trees_to_use(learner, outputs, all_rounds, forest, facts);
  size_t nodes = 0;
  for (size_t i = 0; i < used; ++i) nodes += trees[i]["left_children"].size();
  forest.nodes.reserve(nodes);
  for (size_t i = 0; i < used; ++i) read_tree(trees[i], version, outputs[i], weights[i], forest);
}

// gblinear adds one float32 product for each feature that is present. A tree that is a single
// linear leaf does just that.
void read_linear(const Element& learner, Forest& forest) {
  const int64_t features = forest.feature_count;
  const int32_t outputs = forest.output_count();
  const auto weights = booster_model(learner)["weights"].numbers<float>((features + 1) * outputs);
  const auto intercept = static_cast<float>(forest.initial.front());  // For every output.
  for (int32_t k = 0; k < outputs; ++k) {
    forest.initial[k] = weights[features * outputs + k] + intercept;
    for (int32_t f = 0; f < features; ++f) {
      const Leaf leaf{.linear = true,
                      .first_term = static_cast<int32_t>(forest.linear_terms.size()),
                      .term_count = 1};
      forest.linear_terms.push_back({f, weights[int64_t{f} * outputs + k]});
      append_tree(forest, k, 1, [&](int32_t) { return make_leaf(forest, leaf, 0.0); });
    }
  }
}

}  // namespace

Element booster_model(const Element& learner) {
  const Element booster = learner["gradient_booster"];
  return booster.find("gbtree").value_or(booster)["model"];
}

void read_booster(const Element& learner, const Version& version, bool all_rounds, Forest& forest,
                  std::vector<Fact>& facts) {
  const Element name = learner["gradient_booster"]["name"];
  if (name.string() == "gbtree" || name.string() == "dart") {
    read_trees(learner, version, all_rounds, forest, facts);
  } else if (name.string() == "gblinear") {
    read_linear(learner, forest);
  } else {
    name.reject(fmt::format("the booster {} is not supported", excerpt(name.string())),
                ErrorCode::Unsupported);
  }
}

}  // namespace tael::xgboost
