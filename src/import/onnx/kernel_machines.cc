// Support vector machines, and the distances that nearest neighbours and Gaussian processes use.

#include <algorithm>
#include <cmath>

#include "import/onnx/constants.h"
#include "import/onnx/ml_models.h"
#include "import/onnx/operators.h"
#include "ops/couple.h"

namespace tael::onnx {
namespace {

// |x - v|^2 as |x|^2 - 2 x.v + |v|^2 is a fast product, but its error grows with |v|^2. It is used
// while gamma |v|^2 is at most this, which keeps a kernel's value within about 1e-5 of itself.
constexpr double kMostExpandedExponent = 64;

Operand float_matrix(Builder& builder, const std::vector<double>& values, int64_t rows) {
  check_model(rows > 0 && !values.empty() && values.size() % rows == 0,
              "{} numbers do not make {} rows", values.size(), rows);
  return builder.constant(Tensor::of({rows, std::ssize(values) / rows},
                                     std::vector<float>(values.begin(), values.end())));
}

// From each row of x to each row of the points.
Operand squared_distances(Operand x, Operand points) {
  expect_rank(x, 2, "the features");
  expect_rank(points, 2, "the points");
  const Operand squares = map(unsqueeze(x, {2}), transpose(points, {1, 0}),
                              [](Expr a, Expr b) { return (a - b) * (a - b); });
  return squeeze(reduce(squares, Reduction::Sum, {1}), {1});
}

Operand radial_kernel(Operand x, Operand vectors, double gamma) {
  Builder& builder = x.builder();
  std::vector<double> values = to_doubles(*vectors.constant());
  const int64_t count = vectors.dim(0).constant();
  const size_t width = vectors.dim(1).constant();
  std::vector<double> centre(width);
  for (size_t at = 0; at < values.size(); ++at)
    centre[at % width] += values[at] / static_cast<double>(count);
  std::vector<double> squares(count);
  for (size_t at = 0; at < values.size(); ++at) {
    values[at] -= static_cast<float>(centre[at % width]);
    squares[at / width] += values[at] * values[at];
  }
  if (gamma * std::ranges::max(squares) > kMostExpandedExponent)
    return map(squared_distances(x, vectors),
               [&](Expr distance) { return exp(distance * -gamma); });

  const Operand centred = x - builder.numbers(centre, DType::F32);
  const Operand dots = matmul(centred, transpose(float_matrix(builder, values, count), {1, 0}));
  return map(
      {reduce(centred * centred, Reduction::Sum, {1}), dots, builder.numbers(squares, DType::F32)},
      [&](std::span<const Expr> in) { return exp(relu(in[0] - in[1] * 2 + in[2]) * -gamma); });
}

// The sums of the kernel's values at the `count` support vectors, under each column of `weights`.
Operand kernel_sums(const Layer& layer, int64_t count, Operand weights) {
  const Operand x = cast(feature_matrix(layer), DType::F32);
  const Operand vectors = float_matrix(layer.builder(), layer.numbers("support_vectors"), count);
  unify(layer.graph(), x.dim(1), vectors.dim(1));
  const Operand columns = transpose(vectors, {1, 0});
  const std::string type = layer.text("kernel_type", "LINEAR");
  if (type == "LINEAR")
    return matmul(x,
                  cast(matmul(cast(columns, DType::F64), cast(weights, DType::F64)), DType::F32));

  const std::vector<double> parameters = layer.numbers("kernel_params");
  check_model(parameters.size() == 3, "'kernel_params' must be gamma, coef0 and the degree");
  if (type == "RBF") return matmul(radial_kernel(x, vectors, parameters[0]), weights);
  refuse_if(type != "POLY" && type != "SIGMOID", fmt::format("the kernel {}", type));
  return matmul(map(matmul(x, columns),
                    [&](Expr dot) {
                      const Expr base = dot * parameters[0] + parameters[1];
                      if (type == "SIGMOID") return tanh(base);
                      if (parameters[2] == 2) return base * base;
                      if (parameters[2] == 3) return base * base * base;
                      return Expr::apply(ScalarOp::Power, base, base.like(parameters[2]));
                    }),
                weights);
}

Operand listed_numbers(const Layer& layer, std::string_view name, int64_t count) {
  const std::vector<double> values = layer.numbers(name);
  check_model(std::ssize(values) == count, "'{}' must have {} values, but has {}", name, count,
              values.size());
  return layer.builder().numbers(values, DType::F32);
}

// For a model with no support vectors, whose coefficients weigh the features themselves.
Operand primal_scores(const Layer& layer, int64_t rows) {
  const Operand weights = float_matrix(layer.builder(), layer.numbers("coefficients"), rows);
  return matmul(cast(feature_matrix(layer), DType::F32), transpose(weights, {1, 0})) +
         listed_numbers(layer, "rho", 1);
}

// The kernel machines of scikit-learn take no missing values, and a vote would hide one.
Operand without_nan(Operand scores) { return reject_nan(scores, "an SVM takes no missing values"); }

Operand svm_regressor(const Layer& layer) {
  const int64_t count = layer.integer("n_supports", 0);
  Operand scores = count == 0
                       ? primal_scores(layer, 1)
                       : kernel_sums(layer, count,
                                     unsqueeze(listed_numbers(layer, "coefficients", count), {1})) +
                             listed_numbers(layer, "rho", 1);
  scores = without_nan(scores);
  if (layer.flag("one_class"))
    scores = map(scores, [](Expr s) { return select(s > 0.0, s.like(1), s.like(-1)); });
  return post_transformed(layer, scores);
}

// One score for each pair of classes i < j, which is positive where i wins. Row j - 1 of the
// coefficients weighs i's vectors in that pair, and row i weighs j's.
Operand pair_scores(const Layer& layer, const std::vector<int64_t>& sizes) {
  const std::vector<double> coefficients = layer.numbers("coefficients");
  const int64_t classes = std::ssize(sizes);
  const int64_t pairs = classes * (classes - 1) / 2;
  const Operand intercepts = listed_numbers(layer, "rho", pairs);
  std::vector<int64_t> starts{0};
  for (const int64_t size : sizes) {
    check_model(size >= 0 && size <= std::ssize(coefficients), "a class cannot have {} vectors",
                size);
    starts.push_back(starts.back() + size);
  }
  const int64_t count = starts.back();
  check_model(classes >= 2 && std::ssize(coefficients) == (classes - 1) * count,
              "{} coefficients do not fit {} vectors of {} classes", coefficients.size(), count,
              classes);
  refuse_if(count * pairs > (1 << 27), "an SVM with so many classes and vectors");
  std::vector<double> weights(count * pairs);
  for (int64_t i = 0, pair = 0; i < classes; ++i) {
    for (int64_t j = i + 1; j < classes; ++j, ++pair) {
      for (const auto& [own, row] : {std::pair(i, j - 1), std::pair(j, i)}) {
        for (int64_t vector = starts[own]; vector < starts[own + 1]; ++vector)
          weights[vector * pairs + pair] = coefficients[row * count + vector];
      }
    }
  }
  return kernel_sums(layer, count, float_matrix(layer.builder(), weights, count)) + intercepts;
}

// How many of its pairs each class wins.
Operand count_votes(Operand scores, int64_t classes) {
  Builder& builder = scores.builder();
  std::vector<double> transfers;
  std::vector<double> if_all_lost;
  for (int64_t i = 0; i < classes; ++i) {
    if_all_lost.push_back(static_cast<double>(i));
    for (int64_t j = i + 1; j < classes; ++j) {
      transfers.resize(transfers.size() + classes);
      transfers.end()[i - classes] = 1;
      transfers.end()[j - classes] = -1;
    }
  }
  const Operand wins = map(scores, [](Expr s) { return cast(s > 0.0, DType::F32); });
  return matmul(wins, float_matrix(builder, transfers, scores.dim(1).constant())) +
         builder.numbers(if_all_lost, DType::F32);
}

// Platt's sigmoid gives each pair's probability, which LIBSVM keeps away from 0 and 1.
Operand class_probabilities(const Layer& layer, Operand scores, int64_t classes) {
  const int64_t pairs = scores.dim(1).constant();
  const Operand wins =
      map({scores, listed_numbers(layer, "prob_a", pairs), listed_numbers(layer, "prob_b", pairs)},
          [](std::span<const Expr> in) {
            const Expr p = sigmoid(-(in[0] * in[1] + in[2]));
            return minimum(maximum(p, p.like(1e-7)), p.like(1 - 1e-7));
          });
  return layer.builder().adopt(add_couple_pairs(layer.graph(), wins.id(), classes));
}

Operands svm_classifier(const Layer& layer) {
  constexpr int64_t kMostClasses = 256;
  const Operand labels = class_labels(layer, "classlabels_ints");
  const int64_t classes = labels.dim(0).constant();
  const auto label_of = [&](Operand merit) {
    return gather(labels, squeeze(arg_reduce(merit, Reduction::Max, 1), {1}), 0);
  };
  const std::vector<int64_t> sizes = layer.integers("vectors_per_class");
  if (std::ranges::count(sizes, 0) == std::ssize(sizes)) {
    const Operand scores = without_nan(primal_scores(layer, classes));
    return {label_of(scores), post_transformed(layer, scores)};
  }
  check_model(std::ssize(sizes) == classes, "'vectors_per_class' must have {} values", classes);
  refuse_if(classes > kMostClasses, fmt::format("an SVM of over {} classes", kMostClasses));
  const Operand scores = without_nan(pair_scores(layer, sizes));
  const Operand label = label_of(count_votes(scores, classes));
  if (!layer.numbers("prob_a").empty())
    return {label, post_transformed(layer, class_probabilities(layer, scores, classes))};

  Meanings& meanings = layer.builder().meanings();
  if (classes > 2) {
    meanings.classes.clear();  // The columns are pairs.
    return {label, post_transformed(layer, scores)};
  }
  // ONNX Runtime gives -s and s, though s is positive where the first class wins.
  meanings.second_class_column = 0;
  refuse_if(layer.text("post_transform", "NONE") != "NONE", "a post-transform on a single score");
  return {label, concat({scaled(scores, -1), scores}, 1)};
}

Operand pairwise_distances(const Layer& layer) {
  const std::string metric = layer.text("metric", "sqeuclidean");
  refuse_if(metric != "sqeuclidean" && metric != "euclidean",
            fmt::format("the metric '{}'", metric));
  const Operand squares = squared_distances(layer.input(0), layer.input(1));
  return metric == "euclidean" ? map(squares, [](Expr square) { return sqrt(square); }) : squares;
}

}  // namespace

std::span<const Operator> svm_operators() {
  static const Operator kOperators[] = {
      {"SVMClassifier", svm_classifier,
       "classlabels_ints classlabels_strings coefficients kernel_params kernel_type post_transform "
       "prob_a prob_b rho support_vectors vectors_per_class"},
      {"SVMRegressor", svm_regressor,
       "coefficients kernel_params kernel_type n_supports one_class post_transform rho "
       "support_vectors"},
  };
  return kOperators;
}

std::span<const Operator> ort_distance_operators() {
  static const Operator kOperators[] = {{"CDist", pairwise_distances, "metric", "Euclidean"}};
  return kOperators;
}

}  // namespace tael::onnx
