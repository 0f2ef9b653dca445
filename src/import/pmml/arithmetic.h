#pragma once

#include <map>
#include <string>

#include "import/pmml/scalar_graph.h"

// The computations on scalars that several parts of PMML share.

namespace tael::pmml {

inline Expr missing_like(Expr x) { return x.like(kMissing); }
// `result`, or missing where x is.
inline Expr unless_missing(Expr x, Expr result) {
  return select(is_nan(x), x, cast(result, DType::F64));
}
inline Expr round_down(Expr x) { return Expr::apply(ScalarOp::Floor, x); }
inline Expr round_up(Expr x) { return Expr::apply(ScalarOp::Ceil, x); }
inline Expr round_half_up(Expr x) { return round_down(x + 0.5); }
inline Expr power(Expr x, Expr y) { return Expr::apply(ScalarOp::Power, x, y); }
Expr arctangent(Expr x);
Expr normal_distribution(Expr x);

// The inverse of the link "logit", "probit", "cloglog", "loglog" or "cauchit". Empty for any other.
std::optional<Scalar> to_probability(ScalarGraph& graph, std::string_view link, Scalar x);

Scalar or_else(ScalarGraph& graph, Scalar x, Scalar if_missing);
// x, or missing where `other` is missing or infinite. Attributions see through this.
Scalar missing_with(ScalarGraph& graph, Scalar x, Scalar other);
// `if_true` where the condition is 1, and `if_false` anywhere else.
Scalar either(ScalarGraph& graph, Scalar condition, Scalar if_true, Scalar if_false);
// choices[index]. An index that is missing or past the end gives missing.
Scalar choose(ScalarGraph& graph, Scalar index, std::span<const Scalar> choices);
// x itself. A row fails, for this reason, if `fault` is 1.
Scalar fail_where(ScalarGraph& graph, Scalar x, Scalar fault, const std::string& reason);

// What the table gives for x, `otherwise` if it lacks x, or `if_missing`. No key may be NaN.
Scalar look_up(ScalarGraph& graph, Scalar x, const std::map<double, double>& table,
               double otherwise, double if_missing);
// How many of the cuts x is above, or missing.
Scalar rank_among(ScalarGraph& graph, Scalar x, std::span<const double> cuts);
// The largest number below x, so that a test "less than x" can be written "at most".
double just_below(double x);

// Combines one or more scalars in pairs, then those in pairs, and so on.
Scalar fold(ScalarGraph& graph, Scalars all, Expr (*combine)(Expr, Expr));
Scalar sum(ScalarGraph& graph, Scalars all);
// Of those that are not missing.
Scalar count_present(ScalarGraph& graph, const Scalars& all);
Scalar median(ScalarGraph& graph, const Scalars& all);
// The place of the first of the largest, or missing if the first is.
Scalar place_of_largest(ScalarGraph& graph, const Scalars& all);
// Each divided by their sum.
Scalars shares(ScalarGraph& graph, Scalars all);
Scalars softmax(ScalarGraph& graph, const Scalars& all);

struct WeightedSum {
  double intercept = 0;
  std::map<Scalar, double> weights;
};
// The sums share one matrix product, so all are missing where any term is.
Scalars weighted_sums(ScalarGraph& graph, std::span<const WeightedSum> sums);

}  // namespace tael::pmml
