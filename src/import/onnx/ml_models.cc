#include "import/onnx/ml_models.h"

#include <algorithm>
#include <limits>

#include "import/onnx/ml_trees.h"
#include "import/onnx/operators.h"
#include "ops/forest.h"

namespace tael::onnx {
namespace {

constexpr int64_t kMaxTargets = 1 << 16;

Operand transformed(Operand scores, std::string_view transform) {
  if (transform == "NONE") return scores;
  if (transform == "LOGISTIC") return link(scores, map(scores, [](Expr x) { return sigmoid(x); }));
  if (transform == "SOFTMAX") return link(scores, softmax(scores, 1));
  refuse_if(transform != "SOFTMAX_ZERO", fmt::format("the post-transform {}", transform));
  const Operand without_zeros = map(scores, [](Expr x) {
    return select(abs(x) > 1e-7, x, x.like(-std::numeric_limits<double>::infinity()));
  });
  return link(scores, softmax(without_zeros, 1));
}

Operands classify(const Layer& layer, Operand labels, Operand scores) {
  unify(layer.graph(), scores.dim(1), labels.dim(0));
  const Operand best = squeeze(arg_reduce(scores, Reduction::Max, 1), {1});
  return {gather(labels, best, 0), post_transformed(layer, scores)};
}

// Two classes from one score s, as ONNX Runtime defines it: [1 - s, s] if the score is a `share`
// with no post-transform, and otherwise the post-transform of [-s, s].
Operands classify_binary(const Layer& layer, Operand labels, Operand score, bool share,
                         double cutoff) {
  const Operand positive = map(score, [&](Expr s) { return cast(s > cutoff, DType::I64); });
  const std::string transform = layer.text("post_transform", "NONE");
  refuse_if(transform != "NONE" && transform != "LOGISTIC",
            fmt::format("the post-transform {} on a single score", transform));
  score = cast(score, DType::F32);
  const Operand other =
      map(score, [&](Expr s) { return share && transform == "NONE" ? s.like(1) - s : -s; });
  return {gather(labels, squeeze(positive, {1}), 0),
          transformed(concat({other, score}, 1), transform)};
}

// Some old files, among them ONNX Runtime's own example, declare too few features.
void drop_surplus(std::vector<double>& coefficients, int64_t rows, Operand x) {
  const int64_t listed = std::ssize(coefficients) / rows;
  if (!x.dim(1).is_constant() || x.dim(1).constant() >= listed) return;
  coefficients.resize(rows * x.dim(1).constant());
  x.graph().facts.push_back(
      {"coefficients",
       fmt::format("the file has them for {} features but takes {}; like ONNX Runtime, Tael reads "
                   "only the first {}, which is unlikely to be the model that was trained",
                   listed, x.dim(1).constant(), coefficients.size()),
       true});
}

Operand linear_scores(const Layer& layer, int64_t rows) {
  const Operand x = feature_matrix(layer);
  Builder& builder = layer.builder();
  std::vector<double> coefficients = layer.numbers("coefficients");
  check_model(rows > 0 && coefficients.size() % rows == 0, "{} coefficients do not make {} rows",
              coefficients.size(), rows);
  drop_surplus(coefficients, rows, x);
  const Operand weights =
      reshape(builder.numbers(coefficients, x.dtype()), {rows, std::ssize(coefficients) / rows});
  const Operand sums = matmul(x, transpose(weights, {1, 0}));
  const std::vector<double> intercepts = layer.numbers("intercepts");
  check_model(intercepts.empty() || intercepts.size() == rows, "it has {} intercepts for {} rows",
              intercepts.size(), rows);
  return intercepts.empty() ? sums : sums + builder.numbers(intercepts, x.dtype());
}

Operand linear_regressor(const Layer& layer) {
  return post_transformed(layer, linear_scores(layer, layer.integer("targets", 1)));
}

Operands linear_classifier(const Layer& layer) {
  const Operand labels = class_labels(layer, "classlabels_ints");
  const int64_t classes = labels.dim(0).constant();
  const int64_t intercepts = std::ssize(layer.numbers("intercepts"));
  const Operand scores = linear_scores(layer, intercepts > 0 ? intercepts : classes);
  if (classes == 2 && scores.dim(1) == 1) return classify_binary(layer, labels, scores, true, 0);
  return classify(layer, labels, scores);
}

Operand forest_scores(const Layer& layer, const TreeList& trees, int64_t targets,
                      std::string_view aggregate, std::vector<double> base) {
  check_model(targets > 0 && targets <= kMaxTargets, "it cannot have {} outputs", targets);
  check_model(base.empty() || base.size() == targets, "it has {} base values for {} outputs",
              base.size(), targets);
  const bool average = aggregate == "AVERAGE";
  refuse_if(!average && aggregate != "SUM" && aggregate != "MIN" && aggregate != "MAX",
            fmt::format("the aggregate {}", aggregate));
  const Operand x = feature_matrix(layer);
  if (!x.dim(1).is_constant()) fail(ErrorCode::Unsupported, "the number of features must be fixed");
  base.resize(targets);
  if (x.dtype() == DType::F32)
    for (double& value : base) value = static_cast<float>(value);

  const auto forest = std::make_shared<Forest>();
  forest->feature_count = static_cast<int32_t>(x.dim(1).constant());
  forest->sum_type = x.dtype();
  forest->initial = average ? std::vector<double>(targets) : base;
  if (aggregate == "MIN") forest->aggregate = Aggregate::Min;
  if (aggregate == "MAX") forest->aggregate = Aggregate::Max;
  plant(trees, *forest);

  const Operand sums = x.builder().adopt(add_forest(x.graph(), x.id(), forest));
  if (!average) return sums;
  const auto count = static_cast<double>(trees.roots.size());
  return map(sums, x.builder().numbers(base, x.dtype()),
             [&](Expr sum, Expr offset) { return sum / count + offset; });
}

Operand tree_regressor(const Layer& layer) {
  return post_transformed(
      layer, forest_scores(layer, read_node_lists(layer, "target"), layer.integer("n_targets", 1),
                           layer.text("aggregate_function", "SUM"),
                           precise_numbers(layer, "base_values")));
}

Operands tree_classifier(const Layer& layer) {
  const Operand labels = class_labels(layer, "classlabels_int64s");
  const int64_t classes = labels.dim(0).constant();
  TreeList trees = read_node_lists(layer, "class");
  const std::vector<double> base = precise_numbers(layer, "base_values");
  const std::vector<int64_t> ids = layer.integers("class_ids");
  if (classes != 2 || ids.empty() || std::ranges::count(ids, ids[0]) != std::ssize(ids))
    return classify(layer, labels, forest_scores(layer, trees, classes, "SUM", base));

  refuse_if(base.size() > 1, "a binary classifier with one score and two base values");
  for (TreeList::Entry& entry : trees.entries)
    for (TreeList::Weight& weight : entry.weights) weight.target = 0;
  const bool share =
      std::ranges::all_of(precise_numbers(layer, "class_weights"), [](double w) { return w >= 0; });
  return classify_binary(layer, labels, forest_scores(layer, trees, 1, "SUM", base), share,
                         share ? 0.5 : 0);
}

Operand tree_ensemble(const Layer& layer) {
  const auto named = [&](std::string_view attribute, int64_t fallback,
                         std::initializer_list<std::string_view> names) {
    const int64_t number = layer.integer(attribute, fallback);
    check_model(number >= 0 && number < std::ssize(names), "'{}' cannot be {}", attribute, number);
    return names.begin()[number];
  };
  const Operand scores =
      forest_scores(layer, read_split_lists(layer), layer.integer("n_targets", 1),
                    named("aggregate_function", 1, {"AVERAGE", "SUM", "MIN", "MAX"}), {});
  return transformed(scores, named("post_transform", 0,
                                   {"NONE", "SOFTMAX", "LOGISTIC", "SOFTMAX_ZERO", "PROBIT"}));
}

Operand zip_map(const Layer& layer) {
  unify(layer.graph(), layer.input(0).dim(-1), class_labels(layer, "classlabels_int64s").dim(0));
  return layer.input(0);
}

}  // namespace

Operand feature_matrix(const Layer& layer) {
  const Operand given = layer.input(0);
  const Operand x = given.rank() == 1 ? unsqueeze(given, {0}) : given;
  expect_rank(x, 2, "the features");
  return x.dtype() == DType::F64 ? x : cast(x, DType::F32);
}

Operand post_transformed(const Layer& layer, Operand scores) {
  return transformed(cast(scores, DType::F32), layer.text("post_transform", "NONE"));
}

Operand class_labels(const Layer& layer, std::string_view integer_attribute) {
  Builder& builder = layer.builder();
  std::vector<std::string>& classes = builder.meanings().classes;
  classes = layer.texts("classlabels_strings");
  if (!classes.empty()) return builder.strings(classes);
  const std::vector<int64_t> numbers = layer.integers(integer_attribute);
  check_model(!numbers.empty(), "it has no class labels");
  for (const int64_t number : numbers) classes.push_back(std::to_string(number));
  return builder.integers(numbers);
}

std::span<const Operator> ml_model_operators() {
  constexpr std::string_view kNoProbit = "No `PROBIT`";
  static const std::string kNodes =
      "nodes_falsenodeids nodes_featureids nodes_hitrates nodes_missing_value_tracks_true "
      "nodes_modes nodes_truenodeids post_transform ";
  static const std::string kNodeLists =
      kNodes +
      "base_values base_values_as_tensor nodes_hitrates_as_tensor nodes_nodeids nodes_treeids "
      "nodes_values nodes_values_as_tensor ";
  static const std::string kEnsemble =
      kNodes +
      "aggregate_function leaf_targetids leaf_weights membership_values n_targets "
      "nodes_falseleafs nodes_splits nodes_trueleafs tree_roots";
  static const std::string kClassifier =
      kNodeLists +
      "class_ids class_nodeids class_treeids class_weights class_weights_as_tensor "
      "classlabels_int64s classlabels_strings";
  static const std::string kRegressor =
      kNodeLists +
      "aggregate_function n_targets target_ids target_nodeids target_treeids target_weights "
      "target_weights_as_tensor";
  static const Operator kOperators[] = {
      {"LinearClassifier", linear_classifier,
       "classlabels_ints classlabels_strings coefficients intercepts multi_class post_transform",
       kNoProbit},
      {"LinearRegressor", linear_regressor, "coefficients intercepts post_transform targets",
       kNoProbit},
      {"TreeEnsemble", tree_ensemble, kEnsemble, kNoProbit},
      {"TreeEnsembleClassifier", tree_classifier, kClassifier, kNoProbit},
      {"TreeEnsembleRegressor", tree_regressor, kRegressor, kNoProbit},
      {"ZipMap", zip_map, "classlabels_int64s classlabels_strings",
       "Gives a matrix with labelled columns"},
  };
  return kOperators;
}

}  // namespace tael::onnx
